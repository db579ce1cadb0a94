local common = require "runnel.parse.common"
local step = require "runnel.step"

return step.declare {
  name = "parse.logfmt",
  help = 'Sets a field for each pair of a line such as: level=warn msg="disk full" retry',
  options = { common.field },
  build = function(options)
    return step.native("pairs", { name = "parse.logfmt", field = options.field })
  end,
}
