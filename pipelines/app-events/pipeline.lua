-- Start and event logs, unchanged, into folders by log type and by the day of the time inside their JSON.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, format = require "runnel.parse", require "runnel.format"

-- Files go to out/, or to HDFS if HDFS_URL is set.
local HDFS_URL = os.getenv "HDFS_URL"
local ROOT = HDFS_URL and (os.getenv "HDFS_PATH" or "/logs/app-events") or "out"
local files = HDFS_URL and sink.hdfs or sink.directory

local ZONE = "Asia/Shanghai"

local groups, pointers = {}, {}
for i, logtype in ipairs(require "logtypes") do
  groups[i] = { paths = logtype.paths, fields = { logtype = logtype.name } }
  pointers[logtype.name] = logtype.time
end

source.tail { paths = groups }
  :pipe(parse.json_time { by = "logtype", pointers = pointers, zone = ZONE })
  :to(files {
    name = "archive",
    url = HDFS_URL,
    path = ROOT .. "/%{logtype}/dt=%Y-%m-%d",
    zone = ZONE,
    format = format.text(),
  })
