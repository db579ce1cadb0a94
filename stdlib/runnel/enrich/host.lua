local step = require "runnel.step"

return step.declare {
  name = "enrich.host",
  help = "Gives this machine's host name to events that have none.",
  options = {
    { name = "field", type = "string", default = "host", help = "the field to set" },
    { name = "overwrite", type = "boolean", default = false, help = "whether to replace a value that is there" },
  },
  build = function(options)
    return step.native("set", { fields = { [options.field] = step.hostname() }, only_absent = not options.overwrite })
  end,
}
