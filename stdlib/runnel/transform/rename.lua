local step = require "runnel.step"

return step.declare {
  name = "transform.rename",
  help = "Renames fields, all at once. Each keeps its place, and replaces a field that has its new name.",
  options = {
    {
      name = "fields",
      type = "map",
      of = { type = "string" },
      required = true,
      help = 'the new names by the old, such as { msg = "message" }',
    },
  },
  build = function(options)
    return step.native("rename", { names = options.fields })
  end,
}
