local Recent = require "runnel.stateful.recent"
local common = require "runnel.stateful.common"
local step = require "runnel.step"

return step.declare {
  name = "transform.dedupe",
  help = "Drops events whose key it has seen before.",
  options = {
    {
      name = "by",
      type = "list",
      of = { type = "string" },
      default = "_raw",
      help = "the fields that make the key; an event with none of them always passes",
    },
    {
      name = "within",
      type = "duration",
      min = 1,
      help = "a repeat this far in event time from the last one that passed passes too; by default none does",
    },
    Recent.max_keys,
    common.name "dedupe",
  },
  build = function(options)
    if #options.by == 0 then
      error("by must name at least one field", 0)
    end
    local within, key_of = options.within or math.huge, common.key_reader(options.by)
    local no_key, first = common.key_part(nil):rep(#options.by), options.by[1]
    return Recent.step(common.claim("transform.dedupe", options.name), options, function(passed_at, e)
      local at = e._time
      if passed_at and math.abs(at - passed_at) < within then
        return e[first] == nil and key_of(e) == no_key, passed_at
      end
      return true, at
    end)
  end,
}
