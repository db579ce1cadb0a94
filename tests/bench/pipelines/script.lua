local source, sink = require "runnel.source", require "runnel.sink"

local find, sub = string.find, string.sub

local customers, f = {}, {}
for i = 0, 199 do
  customers[string.format("host%03d.example.com", i)] = "customer" .. i
end

source.tail { paths = "in.log" }
  :pipe(function(e)
    local s, p = e._raw, 1
    for i = 1, 8 do
      local q = find(s, ",", p, true)
      f[i] = sub(s, p, q - 1)
      p = q + 1
    end
    if f[3] == "DEBUG" then
      return false
    end
    e.time, e.level, e.client, e.host, e.path, e.status = f[1], f[3], f[4], f[5], f[7], f[8]
    e.customer = customers[f[5]]
    e._raw = nil
  end)
  :to(sink.file { path = "out/out.log" })
