local find, sub, floor = string.find, string.sub, math.floor

local days = {}
local function day(ms)
  local n = floor(ms / 86400000)
  local d = days[n]
  if not d then
    d = os.date("!%Y-%m-%d", n * 86400)
    days[n] = d
  end
  return d
end

function appjson(tag, ts, r)
  local e = r.app_active or r.events[1]
  return 2, ts, { log = r.log, day = day(e.time) }
end

local customers, f = {}, {}
for i = 0, 199 do
  customers[string.format("host%03d.example.com", i)] = "customer" .. i
end

function script(tag, ts, r)
  local s, p = r.log, 1
  for i = 1, 8 do
    local q = find(s, ",", p, true)
    f[i] = sub(s, p, q - 1)
    p = q + 1
  end
  if f[3] == "DEBUG" then
    return -1, ts, r
  end
  return 2, ts, {
    time = f[1], level = f[3], client = f[4], host = f[5], path = f[7], status = f[8], customer = customers[f[5]],
  }
end
