---ApacheEvent: an access log line, with every value as it was logged, so a `-` stays and escapes are not decoded.
local record = require "runnel.layout.record"
local step = require "runnel.step"

---@param name string
---@return string
local function quoted(name)
  return ([["(?<%s>(?:[^"\\]++|\\.)*+)"]]):format(name)
end

-- A request line that is not a method, a path and a protocol goes whole into `uri`.
local COMBINED = [=[^\s*+(?<ip>\S++) (?<identd>\S++) (?<user>[^\[\n]+?) \[(?<time>[^\[\]]++)\] ]=]
  .. [["(?:(?<method>[^ "\\]++) (?<uri>(?:[^ "\\]++|\\.| (?!HTTP/))++) (?<protocol>HTTP/[^ "\\]*+)]]
  .. [[|(?<uri>(?:[^"\\]++|\\.)*+))" (?<statuscode>\d{3}) (?<bytesSend>\d++|-) ]]
  .. quoted "referer" .. " " .. quoted "useragent"
local EXTENSION = [[ (?<servername>\S++) (?:]] .. quoted "extraservername" .. [[ )?]]
  .. [[(?<timeSecond>\d++) (?<timeMicro>\d++) (?<connectionstatus>[-+X]) ]]
  .. quoted "connectiontype" .. " " .. quoted "sessioncookie" .. [[ (?<bytesIn>\d++|-) (?<bytesOut>\d++|-)]]
local PATTERN = "(?J)" .. COMBINED .. "(?:" .. EXTENSION .. [[)?\s*+\z]]

local apache = {}

apache.schema = record.schema("ApacheEvent", [[
  ip identd user time method uri protocol statuscode:int bytesSend referer useragent servername extraservername
  timeSecond timeMicro connectionstatus connectiontype sessioncookie bytesIn bytesOut
]])

apache.step = step.declare {
  name = "layout.apache",
  help = "Reads an access log line into the columns of layout.schema.apache, and sets the event's time.",
  options = {},
  build = function()
    local captures = record.captures(PATTERN)
    captures.statuscode.type = "integer"
    return {
      step.native("match", {
        name = "layout.apache",
        field = "_raw",
        mismatch = "the text is not an access log line in the combined format or the Info.nl extension of it",
        attempts = { { regex = PATTERN, captures = captures } },
      }),
      step.native("time", {
        name = "layout.apache",
        field = record.field "time",
        time = { formats = { "%d/%b/%Y:%H:%M:%S %z" } },
      }),
    }
  end,
}

return apache
