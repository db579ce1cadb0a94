-- Chukwa's demux: each record type has its parser, metrics are reduced to a record a minute, and the output
-- is filed by cluster and type, with each file in order of hour, host and time.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, transform = require "runnel.parse", require "runnel.transform"

-- Files go to out/, or to HDFS if HDFS_URL is set.
local HDFS_URL = os.getenv "HDFS_URL"
local ROOT = HDFS_URL and (os.getenv "HDFS_PATH" or "/logs/demux") or "out"
local files = HDFS_URL and sink.hdfs or sink.directory

local ZONE = "UTC" -- of the times in the logs
local HOUR_MS = 3600 * 1000

-- In these types every record starts with a time, so any other line belongs to the record before it.
local TIMED = { "logs/*/*/AppLog.log", "logs/*/*/SystemMetrics.log", "logs/*/*/Debug.log" }
local TIME = [[\s*\d{4}-\d\d-\d\d[ T]\d\d:]]
local timed = source.tail { name = "timed", paths = TIMED, multiline = { start = "^" .. TIME } }

-- In other types, only what looks like a stack trace does.
local others = source.tail {
  name = "others",
  paths = "logs/*/*/*.log",
  exclude = TIMED,
  multiline = { continues = "^(?!" .. TIME .. [[)(\s|Caused by: |[\w.$]+(Exception|Error)\b)]] },
}

local records = timed:merge(others)
  :pipe(function(e)
    e.cluster, e.host, e.type = e._file:match "([^/]+)/([^/]+)/([^/]+)%.log[^/]*$"
  end)
  :pipe(parse.by_type { by = "type", parsers = require("parsers")(ZONE), zone = ZONE })

local function is_reading(e)
  return e.type == "SystemMetrics" and not e._error
end

-- The reducer: one record holds the last value of each metric that a host reported in a minute.
local reduced = records:filter(is_reading):pipe(transform.window {
  size = "1m",
  by = { "cluster", "type", "host" },
  reduce = function(result, e)
    result.metrics = result.metrics or {}
    result.metrics[e.metric] = e.value
  end,
})

records:filter(function(e) return not is_reading(e) end)
  :merge(reduced)
  :pipe(function(e)
    e.hour = e._time - e._time % HOUR_MS
    e.key = ("%d/%s/%d"):format(e.hour, e.host, e._time)
  end)
  :to(files {
    name = "repository",
    url = HDFS_URL,
    path = ROOT .. "/%{cluster}/%{type}/%Y%m%d",
    sort = { "hour", "host", "_time" },
  })
