local step = require "runnel.step"

return step.declare {
  name = "enrich.host",
  help = "Gives this machine's host name to events that have none.",
  options = {
    { name = "field", type = "string", default = "host", help = "the field to set" },
    { name = "preserve", type = "boolean", default = true, help = "whether a value that is there stays" },
  },
  build = function(options)
    return step.native("set", { fields = { [options.field] = step.hostname() }, only_absent = options.preserve })
  end,
}
