local Joiner = require "runnel.parse.container.joiner"
local common = require "runnel.stateful.common"
local re = require "runnel.re"
local step = require "runnel.step"

---@param multiline table
---@return runnel.JoinRule
local function rule_of(multiline)
  local start, continues, terminator = multiline.start, multiline.continues, multiline.terminator
  if (start and 1 or 0) + (continues and 1 or 0) + (terminator and 1 or 0) ~= 1 or terminator == "" then
    error("multiline takes exactly one of start, continues and terminator", 0)
  end
  local regex = not terminator and re.compile(start or continues)
  function multiline.begins(line)
    return regex and (regex:find(line) ~= nil) == (start ~= nil)
  end
  return multiline
end

return step.declare {
  name = "parse.container",
  help = "Unwraps the lines that CRI runtimes and Docker write, and joins those that they split.",
  options = {
    {
      name = "multiline",
      type = "table",
      help = "joins the unwrapped lines into events, by one of start, continues and terminator",
      options = {
        { name = "start", type = "string", help = "a regex that matches the first line of an event" },
        { name = "continues", type = "string", help = "a regex that matches every line of an event but the first" },
        { name = "terminator", type = "string", help = "the text that the last line of an event ends with" },
        { name = "join", type = "string", default = "\n", help = "what goes between the lines" },
        { name = "timeout", type = "duration", default = "2s", min = 1, help = "how long to wait for a further line" },
        { name = "max_lines", type = "integer", default = 10000, min = 1, help = "the most lines in one event" },
      },
    },
    { name = "timeout", type = "duration", default = "1m", min = 1, help = "how long to wait for a further fragment" },
    {
      name = "max_size",
      type = "size",
      default = "4MiB",
      min = 1,
      max = 8 * 2 ^ 20,
      help = "a line or event that grows past this is emitted, and the rest begins another",
    },
    common.name "container",
  },
  build = function(options)
    local rule = options.multiline and rule_of(options.multiline)
    local prefix = common.claim("parse.container", options.name)
    return common.timed(function()
      return Joiner.open(prefix, options, rule)
    end)
  end,
}
