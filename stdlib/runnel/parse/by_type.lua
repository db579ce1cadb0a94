local common = require "runnel.parse.common"
local event = require "runnel.event"
local step = require "runnel.step"

local SPACE = 32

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

---Makes the function that gives an event's type as `parsers` spells it.
---@param field string
---@param parsers table<string, any>
---@return fun(e: runnel.Event): any
local function type_reader(field, parsers)
  local read, spellings = event.reader(field), {}
  for name in pairs(parsers) do
    local folded = name:lower()
    spellings[folded] = spellings[folded] == nil and name -- false where only letter case tells two apart
  end
  return function(e)
    local kind = read(e)
    if parsers[kind] or type(kind) ~= "string" then
      return kind
    end
    local padded = ((kind:byte(1) or SPACE) <= SPACE or kind:byte(-1) <= SPACE) and kind:find "%S"
    return spellings[(padded and kind:match "^%s*(.*%S)" or kind):lower()] or kind
  end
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
    return step.choose(type_reader(options.by, parsers), parsers, default)
  end,
}
