local common = require "runnel.parse.common"
local step = require "runnel.step"

local CAPTURES = {
  time = { type = "time" },
  level = { name = "level" },
  server = { name = "server", absent = "" },
  logger = { name = "logger", absent = "" },
  thread = { name = "thread", absent = "" },
  message = { name = "message", trim = true },
}

---@return table attempt  for the ordinary record
local function dissector()
  local items = { "[#|", { type = "time", at_least = #"2000-01-01T00:00:00.000" } }
  for _, name in ipairs { "level", "server", "logger", "thread" } do
    items[#items + 1] = "|"
    items[#items + 1] = { name = name, absent = "", empty = true, without = "\n" }
  end
  items[#items + 1] = "|"
  items[#items + 1] = { name = "message", trim = true, empty = true }
  items[#items + 1] = "|#]"
  return { dissect = items }
end

local UNIFORM = [=[^\s*+\[#\|(?<time>[^|\n]++)\|(?<level>[^|\n]*+)\|(?<server>[^|\n]*+)\|(?<logger>[^|\n]*+)\|]=]
  .. [=[(?<thread>[^|\n]*+)\|(?<message>.*)\|#\]\s*+\z]=]

-- The default from GlassFish 4 on. Its timeMillis and levelValue repeat the time and the level.
local DIAGNOSTIC = [=[^\s*+\[(?<time>[^\]\n]++)\] \[(?<server>[^\]\n]*+)\] \[(?<level>[^\]\n]*+)\] ]=]
  .. [=[\[(?:(?<code>[^\]\n]++))?\] \[(?<logger>[^\]\n]*+)\] \[tid: (?<thread>(?>[^\n]*?(?=\] )))\] ]=]
  .. [=[(?:\[(?:timeMillis|levelValue): \d++\] )*+(?:\[CLASSNAME: (?<class>[^\]\n]*+)\] )?+]=]
  .. [=[(?:\[METHODNAME: (?<method>[^\]\n]*+)\] )?+(?|\[\[(?<message>.*)\]\]\s*+\z|(?!\[\[)(?<message>.*))]=]

return step.declare {
  name = "parse.glassfish",
  help = "Reads GlassFish and Payara server logs, such as [#|time|level|server|logger|thread|message|#].",
  options = { common.field },
  build = function(options)
    return step.native("match", {
      name = "parse.glassfish",
      field = options.field,
      mismatch = 'the text is not a whole GlassFish record; the source needs multiline = { terminator = "|#]" }',
      attempts = { dissector(), { regex = UNIFORM, captures = CAPTURES }, { regex = DIAGNOSTIC, captures = CAPTURES } },
      time = { formats = { "%+" } },
    })
  end,
}
