---JavaEvent: a GlassFish record.
local record = require "runnel.layout.record"
local step = require "runnel.step"

local PATTERN = [=[^\s*+\[#\|(?<_time>[^|]++)\|(?<loglevel>[^|]*+)\|(?<appservername>[^|]*+)\|]=]
  .. [=[(?<classname>[^|]*+)\|(?<thread>[^|]*+)\|(?<message>.*)\|#\]\s*+\z]=]

local java = {}

java.schema = record.schema("JavaEvent", "timestamp:long datetime loglevel appservername classname thread message")

java.step = step.declare {
  name = "layout.java",
  help = "Reads a GlassFish record into the columns of layout.schema.java, and sets the event's time.",
  options = { record.datetime_zone },
  build = function(options)
    local stamp, LEVEL = record.stamper(options.datetime_zone), record.field "loglevel"
    return {
      step.native("match", {
        name = "layout.java",
        field = "_raw",
        mismatch = "the text is not a GlassFish record, [#|time|level|server|logger|thread|message|#]",
        attempts = { { regex = PATTERN, captures = record.captures(PATTERN) } },
        time = { formats = { "%+" }, zone = "local" },
      }),
      function(e)
        if e[LEVEL] then
          stamp(e)
        end
      end,
    }
  end,
}

return java
