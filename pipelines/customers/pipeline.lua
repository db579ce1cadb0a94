-- GlassFish, Apache and syslog from many hosts, into Avro files by customer and by the day of the event.
local source, sink = require "runnel.source", require "runnel.sink"
local enrich, layout = require "runnel.enrich", require "runnel.layout"
local format = require "runnel.format"

-- Files go to out/, or to HDFS if HDFS_URL is set.
local HDFS_URL = os.getenv "HDFS_URL"
local ROOT = HDFS_URL and (os.getenv "HDFS_PATH" or "/logs/customers") or "out"
local files = HDFS_URL and sink.hdfs or sink.directory

-- Each host's logs are in a folder named after it.
local function set_host(e)
  e.host = e._file:match "([^/]+)/[^/]+$"
end

-- The customer is looked up last, because a relayed syslog line names its true host only in its text.
local function store(kind, stream)
  stream
    :pipe(set_host)
    :pipe(layout[kind]())
    :pipe(enrich.customer { file = "customers.conf" })
    :to(files {
      name = kind .. "_avro",
      url = HDFS_URL,
      path = ROOT .. "/" .. kind .. "/customer=%{customer}/dt=%Y-%m-%d",
      format = format.avro { schema = layout.schema[kind] },
    })
end

store("java", source.tail { name = "glassfish", paths = "logs/*/server.log", multiline = { terminator = "|#]" } })
store("apache", source.tail { name = "apache", paths = "logs/*/access.log" })
store("syslog", source.tail { name = "syslog", paths = "logs/*/syslog" })
