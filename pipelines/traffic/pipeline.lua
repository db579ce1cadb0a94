-- Access logs, into requests and bytes for each region and minute, with an alert when a region is congested.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, enrich = require "runnel.parse", require "runnel.enrich"
local transform, step = require "runnel.transform", require "runnel.step"

-- Files go to out/, or to HDFS if HDFS_URL is set.
local HDFS_URL = os.getenv "HDFS_URL"
local ROOT = HDFS_URL and (os.getenv "HDFS_PATH" or "/logs/traffic") or "out"
local files = HDFS_URL and sink.hdfs or sink.directory

-- Alerts go to a file, or to Elasticsearch if ELASTICSEARCH_URL is set.
local SEARCH_URL = os.getenv "ELASTICSEARCH_URL"
local alerts = SEARCH_URL and sink.elasticsearch { name = "alerts", url = SEARCH_URL, index = "traffic-alerts" }
  or sink.file { name = "alerts", path = "out/alerts.json" }

local function patterns_in(file)
  local patterns = {}
  for line in step.read_file(file):gmatch "[^\r\n]+" do
    patterns[#patterns + 1] = line:match "^%s*([^#%s].-)%s*$"
  end
  return patterns
end

local lines = source.tail { paths = "logs/*.log" }:pipe(parse.apache())
lines:filter(function(e) return e._error end)
  :to(files { name = "unparsed", url = HDFS_URL, path = ROOT .. "/unparsed" })

local requests = lines:filter(function(e) return not e._error end)
for _, rule in ipairs { { transform.keep, "include.conf" }, { transform.drop, "exclude.conf" } } do
  local patterns = patterns_in(rule[2])
  if #patterns > 0 then
    requests = requests:pipe(rule[1] { pattern = patterns })
  end
end

local minutes = requests
  :pipe(enrich.lookup {
    key = "client",
    file = "regions.csv",
    key_column = "range",
    columns = "region",
    default = "other",
  })
  :pipe(transform.window {
    size = "1m",
    by = "region",
    aggregate = { requests = "count", bytes = { sum = "bytes" } },
  })
minutes:to(files { name = "minutes", url = HDFS_URL, path = ROOT .. "/minutes/dt=%Y-%m-%d" })

minutes
  :pipe(enrich.lookup {
    key = "region",
    file = "capacity.csv",
    key_column = "region",
    columns = "capacity",
    types = { capacity = "integer" },
  })
  :filter(function(e) return e.capacity and (e.bytes or 0) > e.capacity end)
  :pipe(function(e) e.alert = e.region .. " is congested" end)
  :to(alerts)
