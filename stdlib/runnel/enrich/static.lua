local step = require "runnel.step"

return step.declare {
  name = "enrich.static",
  help = "Gives every event the same fields.",
  options = {
    {
      name = "fields",
      type = "map",
      of = { type = "any" },
      required = true,
      help = 'the values by name, such as { datacenter = "ams" }',
    },
    { name = "preserve", type = "boolean", default = true, help = "whether a value that is there stays" },
  },
  build = function(options)
    return step.native("set", { fields = options.fields, only_absent = options.preserve })
  end,
}
