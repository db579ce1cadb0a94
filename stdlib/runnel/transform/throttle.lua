local Recent = require "runnel.stateful.recent"
local common = require "runnel.stateful.common"
local step = require "runnel.step"

-- Two periods are counted for each key, so that events out of order around a boundary get no extra room.
local START, PASSED, OTHER_START, OTHER_PASSED, DROPPED = 1, 2, 3, 4, 5

return step.declare {
  name = "transform.throttle",
  help = "Lets through the first events of each key in each period, and drops the rest.",
  options = {
    { name = "limit", type = "integer", required = true, min = 1, help = "how many events pass in one period" },
    { name = "per", type = "duration", default = "1m", min = 1, help = "the length of a period" },
    { name = "by", type = "list", of = { type = "string" }, default = {}, help = "the fields that make the key" },
    {
      name = "time",
      type = "string",
      one_of = { "event", "clock" },
      default = "event",
      help = "whether an event's period comes from its own time, or from when it is read",
    },
    {
      name = "dropped",
      type = "string",
      default = "throttled",
      help = "the field in which the next event of a key to pass tells how many were dropped before it",
    },
    Recent.max_keys,
    common.name "throttle",
  },
  build = function(options)
    local limit, per, field, by_clock = options.limit, options.per, options.dropped, options.time == "clock"
    return Recent.step(common.claim("transform.throttle", options.name), options, function(record, e)
      local at = by_clock and step.now() or e._time
      local start = at - at % per
      record = record or { start, 0, start, 0, 0 }
      if record[START] ~= start then
        local passed = record[OTHER_START] == start and record[OTHER_PASSED] or 0
        record[OTHER_START], record[OTHER_PASSED] = record[START], record[PASSED]
        record[START], record[PASSED] = start, passed
      end
      if record[PASSED] >= limit then
        record[DROPPED] = record[DROPPED] + 1
        return false, record
      elseif record[DROPPED] > 0 then
        e[field] = record[DROPPED]
      end
      record[PASSED], record[DROPPED] = record[PASSED] + 1, 0
      return true, record
    end)
  end,
}
