-- Access logs, into requests and bytes for each region and minute, with an alert when a region is congested.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, enrich = require "runnel.parse", require "runnel.enrich"
local transform, step = require "runnel.transform", require "runnel.step"

local function patterns_in(file)
  local patterns = {}
  for line in step.read_file(file):gmatch "[^\r\n]+" do
    patterns[#patterns + 1] = line:match "^%s*([^#%s].-)%s*$"
  end
  return patterns
end

local lines = source.tail { paths = "logs/*.log" }:pipe(parse.apache())
lines:filter(function(e) return e._error end):to(sink.directory { name = "unparsed", path = "out/unparsed" })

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
minutes:to(sink.directory { name = "minutes", path = "out/minutes/dt=%Y-%m-%d" })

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
  :to(sink.file { name = "alerts", path = "out/alerts.json" })
