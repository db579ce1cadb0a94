local Grid = require "runnel.transform.window.grid"
local Run = require "runnel.transform.window.run"
local aggregate = require "runnel.transform.window.aggregate"
local common = require "runnel.stateful.common"
local step = require "runnel.step"

local MOST_OVERLAP = 120
local LEAST_IDLE, MOST_IDLE = 2000, 30000

---@param options table
---@return runnel.WindowShape
local function shape_of(options)
  if options.slide > options.size then
    error("slide must not be longer than size, or the events between two windows would count in neither", 0)
  elseif options.size > options.slide * MOST_OVERLAP then
    error(("each event would be in over %d windows; make slide longer or size shorter"):format(MOST_OVERLAP), 0)
  end
  local aggregates = aggregate.list(options.aggregate or options.reduce and {} or { count = "count" })
  local taken = { window_start = true, window_end = true, partial = true, _time = true, _offset = true, _peer = true }
  local function take(field)
    if taken[field] then
      error(('a result cannot have "%s" from by or aggregate, because that name is taken'):format(field), 0)
    end
    taken[field] = true
  end
  for _, field in ipairs(options.by) do
    take(field)
  end
  taken._raw, taken._error, taken._file = true, true, true
  for _, each in ipairs(aggregates) do
    take(each.name)
  end
  local version = options.reduce and tostring(options.version)
  local shape = { size = options.size, slide = options.slide, zone = options.zone, by = options.by }
  shape.aggregates, shape.version = aggregates, version
  Grid.check(shape)
  return shape
end

return step.declare {
  name = "transform.window",
  help = "Replaces events by a summary for each key and span of event time.",
  options = {
    { name = "size", type = "duration", required = true, min = 1, max = 366 * 864e5, help = "the length of a window" },
    { name = "slide", type = "duration", min = 1, help = "the time between the starts of windows; size by default" },
    { name = "zone", type = "string", help = "the time zone whose clock the windows follow; UTC by default" },
    { name = "by", type = "list", of = { type = "string" }, default = {}, help = "the fields that make the key" },
    {
      name = "aggregate",
      type = "map",
      of = aggregate.option,
      help = 'the fields of a result, such as { requests = "count", bytes = { sum = "bytes" } }; a count by default',
    },
    {
      name = "reduce",
      type = "function",
      help = "function(result, e), which adds an event to a table that starts empty and becomes the result's fields",
    },
    { name = "version", type = "integer", default = 1, help = "raise it when reduce cannot go on with its old tables" },
    { name = "lateness", type = "duration", default = "30s", help = "how far out of order events may be" },
    {
      name = "idle",
      type = "duration",
      min = 1,
      help = "how long a silent input is waited for; by default the longer of size and lateness, from 2s to 30s",
    },
    {
      name = "confirm",
      type = "integer",
      default = 3,
      min = 1,
      max = 100,
      help = "how many events in a row must reach a time before their input counts as having reached it",
    },
    { name = "max_ahead", type = "duration", default = "1d", help = "an event further in the future is a dead letter" },
    {
      name = "max_groups",
      type = "integer",
      default = 50000,
      min = 1,
      help = "the most keys in all open windows together; past it the oldest windows are emitted early",
    },
    { name = "max_size", type = "size", default = "16MiB", min = 1, help = "the same bound in bytes of saved state" },
    common.name "window",
  },
  build = function(options)
    options.slide = options.slide or options.size
    options.idle = options.idle or math.min(math.max(options.size, options.lateness, LEAST_IDLE), MOST_IDLE)
    local shape = shape_of(options)
    local prefix = common.claim("transform.window", options.name)
    return common.timed(function()
      return Run.open(prefix, options, shape)
    end)
  end,
}
