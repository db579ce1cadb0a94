local common = require "runnel.parse.common"
local step = require "runnel.step"

local HEADER = [=[^\s*+\[(?<time>[^\]\n]++)\] \[(?:(?<module>[^\s:\]]*+):)?(?<level>\w++)\]]=]
  .. [=[(?: \[pid (?<pid>\d++)(?::tid (?<thread_id>\d++))?\])?(?: |\z)]=]

-- httpd 2.4, which is the one that logs a pid, puts a port after the client, even after an IPv6 address.
local CLIENT = [=[\[(?:client|remote) (?<client>(?(<pid>)[^\s\]]+?(?=:\d{1,5}\])|[^\s\]]++))]=]
  .. [=[(?::(?<client_port>\d++))?\] ]=]

-- A source position and a system error may come first. All of this stays in the message too.
local DETAILS = [=[(?=(?:[\w.]++\(\d++\): )?+(?:\((?:OS )?-?\d++\)[^:\n]*+: )?+(?:%s)?(?:(?<code>AH\d{5}):)?)]=]

return step.declare {
  name = "parse.apache_error",
  help = "Reads the error logs of httpd 2.2 and 2.4.",
  options = common.with_time_options { common.field },
  build = function(options)
    local integer = { type = "integer" }
    local captures = {
      time = { type = "time" },
      module = { absent = "" },
      pid = integer,
      thread_id = integer,
      client_port = integer,
      message = { trim = true },
    }
    return step.native("match", {
      name = "parse.apache_error",
      field = options.field,
      mismatch = "the text does not start with httpd's [time] [level]",
      attempts = { { regex = HEADER .. DETAILS:format(CLIENT) .. "(?<message>.*)", captures = captures } },
      time = common.time_settings("parse.apache_error", options, { "%a %b %e %T.%f %Y", "%c", "%+" }),
    })
  end,
}
