local common = require "runnel.parse.common"
local step = require "runnel.step"

---@param given table  a list of pointers, or a table of such lists by log type
---@return string[] pointers
---@return string[]? types  for each pointer, the type that it serves
local function flatten(given)
  local pointers, types, names = {}, {}, {}
  for name in pairs(given) do
    names[#names + 1] = type(name) == "string" and name or nil
  end
  if #names == 0 then
    return given
  elseif given[1] ~= nil then
    error("pointers is either a list or a table by log type, not both", 0)
  end
  table.sort(names)
  for _, name in ipairs(names) do
    for _, pointer in ipairs(type(given[name]) == "table" and given[name] or { given[name] }) do
      pointers[#pointers + 1], types[#types + 1] = pointer, name
    end
  end
  return pointers, types
end

return step.declare {
  name = "parse.json_time",
  help = "Sets the event's time from the JSON that ends the text, and changes nothing else.",
  options = common.with_time_options {
    {
      name = "pointers",
      type = "any",
      required = true,
      help = 'JSON pointers such as "/events/0/time", of which the first that gives a time wins; '
        .. 'or those of each log type, as in { start = "/app_active/time" }',
    },
    { name = "by", type = "string", default = "logtype", help = "the field that holds the log type" },
    common.field,
    common.time_format "format",
  },
  build = function(options)
    local pointers, types = flatten(type(options.pointers) == "table" and options.pointers or { options.pointers })
    return step.native("json_time", {
      name = "parse.json_time",
      field = options.field,
      pointers = pointers,
      types = types,
      by = options.by,
      time = common.time_settings("parse.json_time", options, options.format),
    })
  end,
}
