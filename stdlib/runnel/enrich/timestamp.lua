local step = require "runnel.step"

return step.declare {
  name = "enrich.timestamp",
  help = "Sets a field to the present time, in milliseconds since 1970.",
  options = {
    { name = "field", type = "string", default = "timestamp", help = 'the field to set; "_time" is the event\'s time' },
    { name = "preserve", type = "boolean", default = false, help = "whether a value that is there stays" },
  },
  build = function(options)
    local field, overwrite, now = options.field, not options.preserve, step.now
    if field == "_time" and options.preserve then
      error("every event has a _time, so with preserve this step would do nothing; leave one of them out", 0)
    end
    return function(e)
      if overwrite or e[field] == nil then
        e[field] = now()
      end
    end
  end,
}
