-- Apache and log4j logs from three hosts, into Avro files partitioned by customer and by the day of the event.
local source, sink = require "runnel.source", require "runnel.sink"
local parse, enrich = require "runnel.parse", require "runnel.enrich"
local format = require "runnel.format"

-- Each host's logs are in a folder named after it.
local function set_host(e)
  e.host = e._file:match "([^/]+)/[^/]+$"
end

local function store(name, stream)
  stream
    :pipe(set_host)
    :pipe(enrich.customer { file = "customers.conf" })
    :to(sink.directory {
      name = name .. "_avro",
      path = "out/" .. name .. "/customer=%{customer}/dt=%Y-%m-%d",
      format = format.avro(),
    })
end

local access = source.tail { name = "access", paths = "logs/*/access.log" }
  :pipe(parse.apache { format = "combined" })

-- An event starts with a date, so a stack trace stays with the line before it.
local app = source.tail { name = "app", paths = "logs/*/app.log", multiline = { start = [[^\d{4}-]] } }
  :pipe(parse.log4j { pattern = "%d{ISO8601} %p [%t] %c: %m%n", zone = "UTC" })

store("access", access)
store("app", app)
