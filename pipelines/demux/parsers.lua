-- The parser of each record type. Any other type keeps its text, with the time that starts it or else the
-- time of arrival.
local parse = require "runnel.parse"

return function(zone)
  return {
    AppLog = parse.log4j { pattern = "%d{ISO8601} %p %c: %m%n", zone = zone },
    SystemMetrics = parse.regex {
      pattern = [[^\s*(?<at>\S+ \S+) (?<metric>[\w.]+)=(?<value>\S+)\s*$]],
      types = { at = "time", value = "float" },
      zone = zone,
    },
    Debug = "Drop",
  }
end
