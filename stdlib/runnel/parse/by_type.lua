local common = require "runnel.parse.common"
local step = require "runnel.step"

local function drop()
  return false
end

---@param parser any
---@param where string
---@return any step
local function step_of(parser, where)
  if type(parser) == "string" and parser:lower() == "drop" then
    return drop
  elseif type(parser) ~= "table" and type(parser) ~= "function" then
    error(('%s must be a step, a function, a list of those or "Drop", not "%s"'):format(where, tostring(parser)), 0)
  end
  return parser
end

return step.declare {
  name = "parse.by_type",
  help = "Gives each event to the parser that is registered for its record type.",
  options = common.with_time_options {
    {
      name = "parsers",
      type = "map",
      of = { type = "any" },
      default = {},
      help = 'for each record type: a step, a function, a list of those, or "Drop"',
    },
    { name = "by", type = "string", default = "type", help = "the field that holds the record type" },
    {
      name = "default",
      type = "any",
      help = "the parser of other types; without one, a leading time is read, and arrival time stands in for it",
    },
    {
      name = "time_format",
      type = "list",
      of = { type = "string" },
      default = "iso8601",
      help = "the format of that leading time, or several to try",
    },
  },
  build = function(options)
    local parsers = {}
    for name, parser in pairs(options.parsers) do
      parsers[name] = step_of(parser, "parsers." .. name)
    end
    local default = options.default ~= nil and step_of(options.default, "default") or step.native("time", {
      name = "parse.by_type",
      optional = true,
      time = common.time_settings("parse.by_type", options, options.time_format),
    })
    return step.choose(options.by, parsers, default)
  end,
}
