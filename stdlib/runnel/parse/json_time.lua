local common = require "runnel.parse.common"
local step = require "runnel.step"

return step.declare {
  name = "parse.json_time",
  help = "Sets the event's time from the JSON that ends the text, and changes nothing else.",
  options = common.with_time_options {
    {
      name = "pointers",
      type = "list",
      of = { type = "string" },
      required = true,
      help = 'JSON pointers such as "/events/0/time"; the first that gives a time wins',
    },
    common.field,
    common.time_format "format",
  },
  build = function(options)
    return step.native("json_time", {
      name = "parse.json_time",
      field = options.field,
      pointers = options.pointers,
      time = common.time_settings("parse.json_time", options, options.format),
    })
  end,
}
