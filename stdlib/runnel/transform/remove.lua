local step = require "runnel.step"

return step.declare {
  name = "transform.remove",
  help = "Removes fields, by name or by a regular expression.",
  options = {
    { name = "fields", type = "list", of = { type = "string" }, default = {}, help = "a name, or a list of names" },
    {
      name = "pattern",
      type = "list",
      of = { type = "string" },
      default = {},
      help = "a regular expression to search each name for, or a list of them",
    },
  },
  build = function(options)
    if #options.fields + #options.pattern == 0 then
      error('say what to remove, as in fields = { "debug" } or pattern = "^tmp_"', 0)
    end
    local names = {}
    for _, name in ipairs(options.fields) do
      names[name] = true
    end
    return step.native("remove", { name = "transform.remove", names = names, patterns = options.pattern })
  end,
}
