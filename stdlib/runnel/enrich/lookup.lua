---Adds fields from a table whose keys are words, addresses or CIDR ranges.
local rules = require "runnel.enrich.rules"
local step = require "runnel.step"

local EXAMPLE = 'a header such as "range,region" and at least one row'

---@param header string[]
---@param name string
---@return integer?
local function column_named(header, name)
  for i, heading in ipairs(header) do
    if heading:lower() == name:lower() then
      return i
    end
  end
end

---@param options table
---@param header string[]
---@param number integer  of its line
---@return integer key  its column
---@return table<integer, string> fields  by column
---@return table<integer, string> types  by column
local function read_header(options, header, number)
  local function refuse(problem, ...)
    rules.refuse(options.file, number, problem, ...)
  end
  local function find(name)
    return column_named(header, name) or refuse('no column is named "%s"; it has %s', name, table.concat(header, ", "))
  end
  local key, fields, count = options.key_column and find(options.key_column) or 1, {}, 0
  while header[key] == "" and header[key + 1] do
    key = key + 1
  end
  if header[key]:find "^%d+%.%d+%.%d+%.%d+" or header[key]:find "^%x*:%x*:" then
    refuse('the first row must name the columns, as in "range,region"')
  end
  for i, heading in ipairs(header) do
    if heading ~= "" and column_named(header, heading) ~= i then
      refuse('two columns are named "%s"', heading)
    elseif heading ~= "" and i ~= key and not options.columns then
      fields[i], count = options.field or heading, count + 1
    end
  end
  for _, name in ipairs(options.columns or {}) do
    fields[find(name)], count = options.field or name, count + 1
  end
  if count == 0 then
    refuse('the first row must name a key column and at least one more, as in "range,region"')
  elseif options.field and count > 1 then
    refuse('field = "%s" can take one column, and there are %d; choose it with columns', options.field, count)
  end
  local types = {}
  for name, kind in pairs(options.types or {}) do
    types[find(name)] = kind
  end
  return key, fields, types
end

local NUMBERS = {
  integer = { pattern = "^[+-]?%d+$", limit = 2 ^ 53, wanted = "a whole number of up to 15 digits, such as 5000" },
  float = { pattern = "^[%d.eE+-]+$", limit = math.huge, wanted = "a number such as 2.5" },
}

---@param cell string
---@param kind string?
---@return string|number|nil  nil if it is not of that type
local function typed(cell, kind)
  local form = NUMBERS[kind]
  if not form then
    return cell
  end
  local number = cell:find(form.pattern) and tonumber(cell)
  return number and math.abs(number) < form.limit and number or nil
end

---@param options table
---@return table found  the primitive's keys, rows and lines
---@return string? only_field
local function read_file(options)
  local path, found = options.file, { keys = {}, rows = {}, lines = {} }
  local next_row = rules.rows(path)
  local header_line, header = next_row()
  if not header_line then
    rules.refuse_empty(path, EXAMPLE)
  end
  local key, fields, types = read_header(options, header, header_line --[[@as integer]])
  while header[#header] == "" do
    header[#header] = nil
  end
  for number, cells in next_row do
    if #cells < #header or table.concat(cells, "", #header + 1) ~= "" then
      rules.refuse(path, number, "the header has %d columns, and this row %d", #header, #cells)
    elseif cells[key] == "" then
      rules.refuse(path, number, "this row has no key")
    end
    local row, n = {}, #found.keys + 1
    for column, name in pairs(fields) do
      local cell, kind = cells[column], types[column]
      if cell ~= "" then
        row[name] = typed(cell, kind)
          or rules.refuse(path, number, '%s is "%s", but must be %s', header[column], cell, NUMBERS[kind].wanted)
      end
    end
    found.keys[n], found.rows[n], found.lines[n] = cells[key], row, number
  end
  if #found.keys == 0 then
    rules.refuse_empty(path, EXAMPLE)
  end
  local column, name = next(fields)
  return found, next(fields, column) == nil and name or nil
end

---@param value any
---@param field string?
---@param what string
---@return table
local function as_row(value, field, what)
  if type(value) ~= "table" and not field then
    error(('%s is a single value, so say which field gets it, as in field = "region"'):format(what), 0)
  end
  return type(value) == "table" and value[1] == nil and value or { [field or error(what .. " is a list", 0)] = value }
end

---@param options table
---@return table found
local function read_table(options)
  if type(options.table) ~= "table" or next(options.table) == nil then
    error('table must hold at least one rule, as in { ["10.0.0.0/8"] = "office" }', 0)
  end
  local found = { keys = {}, rows = {} }
  for key, value in pairs(options.table) do
    local n = #found.keys + 1
    found.keys[n] = type(key) == "number" and key % 1 == 0 and ("%d"):format(key) or tostring(key)
    found.rows[n] = as_row(value, options.field, ('the rule for "%s"'):format(found.keys[n]))
  end
  return found
end

return step.declare {
  name = "enrich.lookup",
  help = "Sets the fields of the rule that a key matches, exactly or by the narrowest CIDR range.",
  options = {
    { name = "key", type = "string", required = true, help = "the field whose value is looked up" },
    { name = "file", type = "path", help = "a CSV file whose header names the fields; saving it reloads it" },
    { name = "table", type = "any", help = "instead of a file: for each key, a value or a table of fields" },
    { name = "field", type = "string", help = "the field to set, where a rule gives one value" },
    { name = "default", type = "any", help = "the value, or table of fields, for an event that no rule matches" },
    { name = "key_column", type = "string", help = "the file's column of keys; the first by default" },
    { name = "columns", type = "list", of = { type = "string" }, help = "the columns to take; all others by default" },
    {
      name = "types",
      type = "map",
      of = { type = "string", one_of = { "string", "integer", "float" } },
      help = 'types by column of the file, such as { capacity = "integer" }; strings by default',
    },
    { name = "ignore_case", type = "boolean", default = true, help = "whether A to Z match a to z in keys" },
    { name = "preserve", type = "boolean", default = false, help = "whether a value that is there stays" },
  },
  build = function(options)
    if (options.file == nil) == (options.table == nil) then
      error("give the rules as either file or table", 0)
    elseif options.table and options.types then
      error("types is for the columns of a file; in a table, write numbers as numbers", 0)
    end
    local found, only_field = (options.file and read_file or read_table)(options)
    if options.default ~= nil then
      found.default = as_row(options.default, options.field or only_field, "default")
    end
    found.key, found.file = options.key, options.file
    found.ignore_case, found.only_absent = options.ignore_case, options.preserve
    return step.native("lookup", found)
  end,
}
