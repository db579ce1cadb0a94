local common = require "runnel.parse.common"
local step = require "runnel.step"

return step.declare {
  name = "parse.split",
  help = "Cuts the text at each delimiter and names the columns. Quotes mean nothing to it.",
  options = common.with_time_options {
    { name = "delimiter", type = "string", default = ",", help = "the exact text between columns" },
    {
      name = "names",
      type = "list",
      of = { type = "either", either = { { type = "string" }, { type = "boolean" } } },
      required = true,
      help = "a field name for each column, or false to skip it",
    },
    { name = "rest", type = "string", help = "a field for whatever follows the named columns" },
    { name = "trim", type = "boolean", default = false, help = "whether to remove white space around each value" },
    common.field,
    common.types,
    common.time_format "time_format",
  },
  build = function(options)
    local used = {}
    local function capture(name)
      if name == true or name == "" then
        error("each of names must be a field name, or false to skip the column", 0)
      elseif not name then
        return { type = "skip" }
      elseif used[name] then
        error(('two columns are named "%s"; rename one, or skip it with false'):format(name), 0)
      end
      used[name] = true
      local kind = options.types[name]
      return { name = name, type = kind, trim = options.trim or (kind ~= nil and kind ~= "string") }
    end

    local attempt = { split = options.delimiter, captures = {} }
    for i, name in ipairs(options.names) do
      attempt.captures[i] = capture(name)
    end
    attempt.rest = capture(options.rest)
    for name in pairs(options.types) do
      if not used[name] then
        error(('types has "%s", which is not one of names'):format(name), 0)
      end
    end
    return step.native("match", {
      name = "parse.split",
      field = options.field,
      attempts = { attempt },
      time = common.typed_time_settings("parse.split", options, used._time),
    })
  end,
}
