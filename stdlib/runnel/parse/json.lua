local common = require "runnel.parse.common"
local step = require "runnel.step"

return step.declare {
  name = "parse.json",
  help = "Sets a field for each member of the JSON object that ends the text.",
  options = {
    common.field,
    { name = "prefix", type = "string", help = "a field for any text before the JSON, which is otherwise left out" },
  },
  build = function(options)
    return step.native("json", { name = "parse.json", field = options.field, prefix = options.prefix })
  end,
}
