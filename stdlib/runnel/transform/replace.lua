local step = require "runnel.step"

local TEXT_ONLY = "and changes only the text, which output leaves out once a parser has consumed it; "
  .. 'put it before the parser, or name a field, as in field = "message"'

return step.declare {
  name = "transform.replace",
  help = "Replaces every match of a regular expression in the text, or in one field.",
  options = {
    { name = "pattern", type = "string", required = true, help = "the regular expression to search for" },
    { name = "with", type = "string", default = "", help = "the replacement, which may hold $0 to $9, ${name} and $$" },
    { name = "field", type = "string", default = "_raw", help = "the field to change" },
  },
  build = function(options)
    local replace = step.native("replace", {
      name = "transform.replace",
      patterns = { options.pattern },
      with = options.with,
      field = options.field,
    })
    return options.field == "_raw" and step.note_after_parser(replace, TEXT_ONLY) or replace
  end,
}
