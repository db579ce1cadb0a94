---transform.keep and transform.drop.
local step = require "runnel.step"

---@param name string
---@param help string
---@param keep boolean
local function declare(name, help, keep)
  return step.declare {
    name = name,
    help = help,
    options = {
      {
        name = "pattern",
        type = "list",
        of = { type = "string" },
        required = true,
        help = "a regular expression to search for, or a list of which any may match",
      },
      { name = "field", type = "string", default = "_raw", help = "the field to search" },
    },
    build = function(options)
      return step.native("filter", { name = name, patterns = options.pattern, field = options.field, keep = keep })
    end,
  }
end

return {
  keep = declare("transform.keep", "Keeps only the events that match.", true),
  drop = declare("transform.drop", "Drops the events that match.", false),
}
