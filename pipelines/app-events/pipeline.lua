-- Start and event logs, unchanged, into folders by log type and by the day of the time inside their JSON.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, format = require "runnel.parse", require "runnel.format"

local ZONE = "Asia/Shanghai"

local groups, pointers = {}, {}
for i, logtype in ipairs(require "logtypes") do
  groups[i] = { paths = logtype.paths, fields = { logtype = logtype.name } }
  pointers[logtype.name] = logtype.time
end

source.tail { paths = groups }
  :pipe(parse.json_time { by = "logtype", pointers = pointers, zone = ZONE })
  :to(sink.directory { name = "archive", path = "out/%{logtype}/dt=%Y-%m-%d", zone = ZONE, format = format.text() })
