---SyslogEvent: a line of a syslog file. Its message keeps the program's tag.
local record = require "runnel.layout.record"
local step = require "runnel.step"

local PATTERN = [[^\s*+(?:<\d{1,3}>)?(?<_time>[A-Za-z]{3} ++\d\d? \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\S++)(?!\S)]]
  .. [[ *+(?<hostname>\S*+) ?(?<message>.*+)\z]]
local SHORTEST = #"Mar  5 14:07:09"
local HOSTNAME, MESSAGE = record.field "hostname", record.field "message"

local syslog = {}

syslog.schema = record.schema("SyslogEvent", "timestamp:long datetime hostname message")

syslog.step = step.declare {
  name = "layout.syslog",
  help = "Reads a syslog line into the columns of layout.schema.syslog, and sets the event's time and host.",
  options = {
    { name = "host_field", type = "string", default = "host", help = "the field that the line's host replaces" },
    { name = "zone", type = "string", default = "UTC", help = "the zone of times that state none" },
    { name = "year", type = "integer", min = 1678, max = 2261, help = "the year of times that state none" },
    record.datetime_zone,
  },
  build = function(options)
    local stamp, host_field = record.stamper(options.datetime_zone), options.host_field
    step.note("layout.syslog reads times that state no zone in " .. options.zone)
    return {
      step.native("match", {
        name = "layout.syslog",
        field = "_raw",
        mismatch = "the text does not start with a syslog date, such as Mar  5 14:07:09",
        attempts = { { regex = PATTERN, captures = { hostname = { name = HOSTNAME }, message = { name = MESSAGE } } } },
        time = { formats = { "%b %e %H:%M:%S", "%+" }, zone = options.zone, year = options.year },
      }),
      function(e)
        local host = e[HOSTNAME]
        if host then
          stamp(e)
          if host ~= "" then
            e[host_field] = host
          end
        elseif #(e._raw or "") >= SHORTEST then
          e[MESSAGE] = e._raw
        end
      end,
    }
  end,
}

return syslog
