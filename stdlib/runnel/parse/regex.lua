local common = require "runnel.parse.common"
local step = require "runnel.step"

return step.declare {
  name = "parse.regex",
  help = "Sets a field for each named group of a regular expression.",
  options = common.with_time_options {
    {
      name = "pattern",
      type = "string",
      required = true,
      help = "a PCRE2 pattern with named groups, such as [[user=(?<user>\\w+)]]",
    },
    { name = "optional", type = "boolean", default = false, help = "whether an event with no match passes unchanged" },
    common.field,
    common.types,
    common.time_format "time_format",
  },
  build = function(options)
    local captures = {}
    for name, kind in pairs(options.types) do
      captures[name] = { type = kind }
    end
    return step.native("match", {
      name = "parse.regex",
      field = options.field,
      optional = options.optional,
      mismatch = "the text does not match the pattern",
      attempts = { { regex = options.pattern, captures = captures } },
      time = common.typed_time_settings("parse.regex", options, options.pattern:find "[<']_time[>']" ~= nil),
    })
  end,
}
