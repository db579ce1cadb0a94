local rules = require "runnel.enrich.rules"
local step = require "runnel.step"

---Text in quotes is taken as it is. Otherwise a "#" between spaces starts a comment.
---@param text string
---@return string
local function read_value(text)
  local _, quoted, rest = text:match "^%s*([\"'])(.-)%1%s*(.*)$"
  if quoted and (rest == "" or rest:find "^#") then
    return quoted
  end
  return rules.trim((text:gsub("%s#%s.*", "")))
end

return step.declare {
  name = "enrich.static_file",
  help = "Gives every event the fields that a file lists. Saving the file reloads it.",
  options = {
    { name = "file", type = "path", required = true, help = 'a file of lines such as "datacenter=ams"' },
    { name = "preserve", type = "boolean", default = true, help = "whether a value that is there stays" },
  },
  build = function(options)
    local path, fields = options.file, {}
    for number, line in rules.lines(path) do
      local name, value = line:match "^([^=]+)=(.*)$"
      if not name then
        rules.refuse(path, number, 'expected a name, "=" and a value, as in "datacenter=ams"')
      end
      name, value = rules.trim(name), read_value(value)
      if fields[name] and fields[name] ~= value then
        step.note(("%s:%d sets %s again, in place of the earlier value"):format(path, number, name))
      end
      fields[name] = value
    end
    if next(fields) == nil then
      rules.refuse_empty(path, 'a line such as "datacenter=ams"')
    end
    return step.native("set", { fields = fields, only_absent = options.preserve })
  end,
}
