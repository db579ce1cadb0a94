local source, sink = require "runnel.source", require "runnel.sink"
local parse = require "runnel.parse"

local customers = {}
for i = 0, 199 do
  customers[string.format("host%03d.example.com", i)] = "customer" .. i
end

source.tail { paths = "in.log" }
  :pipe(parse.split { delimiter = ",", names = { "time", false, "level", "client", "host", false, "path", "status" } })
  :pipe(function(e)
    if e.level == "DEBUG" then
      return false
    end
    e.customer = customers[e.host]
  end)
  :to(sink.file { path = "out/out.log" })
