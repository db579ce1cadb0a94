local step = require "runnel.step"

return step.declare {
  name = "enrich.uuid",
  help = "Gives each event a UUID, which is the same when the event is read again after a crash.",
  options = {
    { name = "field", type = "string", default = "id", help = "the field to set" },
    { name = "prefix", type = "string", default = "", help = "text to put before the UUID" },
    { name = "preserve", type = "boolean", default = true, help = "whether a value that is there stays" },
  },
  build = function(options)
    return step.native("uuid", { field = options.field, prefix = options.prefix, only_absent = options.preserve })
  end,
}
