-- Delimited logs, into documents in the original Logstash layout, with an index for each day.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, enrich = require "runnel.parse", require "runnel.enrich"
local event = require "runnel.event"

-- Each index is a folder in out/, unless ELASTICSEARCH_URL is set.
local SEARCH_URL, INDEX = os.getenv "ELASTICSEARCH_URL", "logstash-%Y.%m.%d"
local documents = SEARCH_URL and sink.elasticsearch { name = "documents", url = SEARCH_URL, index = INDEX }
  or sink.directory { name = "documents", path = "out/" .. INDEX }

-- The text goes in @message, and every field in @fields, as a string. The sink adds @timestamp.
local function to_logstash(e)
  local message, fields = e.message or e._raw, { timestamp = ("%d"):format(e._time) }
  e.message = nil
  for name, value in event.fields(e) do
    fields[name], e[name] = tostring(value), nil
  end
  e["@message"] = message
  e["@source"], e["@type"], e["@source_host"] = fields.source, fields.type, fields.host
  e["@fields"] = fields
end

source.tail { paths = "logs/*.log" }
  :pipe(parse.field_format {
    delimiter = ",",
    -- time, source, type, host, message | further fields. Columns count from 0.
    format = "field-0,shop,log,field-1,field-3:4|level:field-2,user:field-5",
    zone = "UTC",
  })
  :pipe(enrich.static_file { file = "fields.conf" })
  :pipe(to_logstash)
  :to(documents)
