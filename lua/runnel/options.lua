---Checks a component's options against their declarations.
local options = {}

---@class runnel.Option
---@field name? string  absent for the items of a list or the values of a map
---@field type string  a key of `readers`, below
---@field help? string
---@field default? any  written as a user would write it
---@field required? boolean
---@field hidden? boolean  for a table or a map: text given in its place is not shown in the message
---@field min? number
---@field max? number
---@field one_of? string[]  for a string
---@field of? runnel.Option  for a list or a map
---@field options? runnel.Option[]  for a table
---@field either? runnel.Option[]  for type "either": the first whose Lua type fits is used

---The folder that relative paths start at. The loader sets it.
options.base = "."

---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local above = {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)
    end
    above = row
  end
  return above[#b]
end

---The end of a message about an unknown word: the nearest known one, or else all of them.
---@param word any
---@param known string[]
---@return string
function options.suggest(word, known)
  word = tostring(word):lower():sub(1, 64)
  local best, best_distance = nil, math.max(2, #word / 3) + 1
  for _, name in ipairs(known) do
    local distance = edit_distance(word, name:lower())
    if distance < best_distance and distance < #word then
      best, best_distance = name, distance
    end
  end
  if best then
    return ('did you mean "%s"?'):format(best)
  end
  return #known > 0 and "choose from " .. table.concat(known, ", ") or "there are none"
end

---@param path string
---@return string
function options.absolute(path)
  return path:sub(1, 1) == "/" and path or options.base .. "/" .. path
end

---@param value any
---@param where string
---@param expected string
local function refuse(value, where, expected)
  local shown = type(value) == "string" and ("%q"):format(value)
    or (type(value) == "number" or type(value) == "boolean") and tostring(value)
    or "a " .. type(value)
  error(("%s must be %s, not %s"):format(where, expected, shown), 0)
end

---@param units table<string, number>
---@param example string
---@return function
local function quantity(units, example)
  return function(value, _, where)
    if value == 0 then
      return 0
    end
    local amount, unit = tostring(value):lower():match("^%s*(%d+%.?%d*)%s*(%a*)%s*$")
    if type(value) == "table" or not units[unit] or amount * units[unit] >= 2 ^ 53 then
      refuse(value, where, example)
    end
    return math.ceil(amount * units[unit])
  end
end

local read

---For each option type: the Lua type that selects it in an "either", and the function that checks a
---value and returns what the component gets.
---@type table<string, { [1]: string, [2]: fun(value: any, option: runnel.Option, where: string): any }>
local readers = {}

for _, name in ipairs { "boolean", "number", "function" } do
  readers[name] = {
    name,
    function(value, _, where)
      if type(value) ~= name then
        refuse(value, where, name == "boolean" and "true or false" or "a " .. name)
      end
      return value
    end,
  }
end

readers.any = {
  "any",
  function(value)
    return value
  end,
}

readers.integer = {
  "number",
  function(value, _, where)
    if type(value) ~= "number" or value % 1 ~= 0 or math.abs(value) > 2 ^ 53 then
      refuse(value, where, "a whole number")
    end
    return value
  end,
}

readers.string = {
  "string",
  function(value, option, where)
    if type(value) ~= "string" then
      refuse(value, where, "a string")
    end
    for _, choice in ipairs(option.one_of or { value }) do
      if value == choice then
        return value
      end
    end
    error(('%s cannot be "%s"; %s'):format(where, value, options.suggest(value, option.one_of)), 0)
  end,
}

-- A "glob" or "template" is a path in which some characters are special, as they must not be in
-- the name of the pipeline's own folder.
for name, quote in pairs { path = { "^$", "" }, glob = { "[*?[\\]", "\\%0" }, template = { "%%", "%%%%" } } do
  readers[name] = {
    "string",
    function(value, _, where)
      if type(value) ~= "string" or value == "" or value:find("%z") then
        refuse(value, where, "a path")
      end
      return value:sub(1, 1) == "/" and value or options.base:gsub(quote[1], quote[2]) .. "/" .. value
    end,
  }
end

readers.secret = {
  "string",
  function(value, _, where)
    if type(value) == "string" and not value:find("%z") then
      return value
    elseif type(value) == "table" and next(value, (next(value))) == nil then
      if type(value.env) == "string" then
        return { env = value.env }
      elseif type(value.file) == "string" then
        return { file = options.absolute(value.file) }
      end
    end
    error(where .. ' must be { env = "NAME" }, { file = "PATH" } or a string', 0)
  end,
}

readers.size = {
  "string",
  quantity({
    [""] = 1, b = 1,
    kb = 1e3, mb = 1e6, gb = 1e9, tb = 1e12,
    kib = 2 ^ 10, mib = 2 ^ 20, gib = 2 ^ 30, tib = 2 ^ 40,
  }, 'a size such as "64MiB"'),
}

readers.duration = {
  "string",
  quantity({ ms = 1, s = 1e3, m = 6e4, h = 36e5, d = 864e5 }, 'a duration with its unit, such as "500ms" or "5m"'),
}

-- One item may stand without the list around it.
readers.list = {
  "table",
  function(value, option, where)
    if type(value) ~= "table" or (value[1] == nil and next(value) ~= nil) then
      return { read(value, option.of, where) }
    end
    local items = {}
    for i, item in ipairs(value) do
      items[i] = read(item, option.of, ("%s[%d]"):format(where, i))
    end
    for key in pairs(value) do
      if items[key] == nil then
        error(("%s must be a plain list, but has the key %s"):format(where, tostring(key)), 0)
      end
    end
    if option.required and #items == 0 then
      error(where .. " must not be empty", 0)
    end
    return items
  end,
}

readers.map = {
  "table",
  function(value, option, where)
    if type(value) ~= "table" then
      refuse(value, where, "a table")
    end
    local map = {}
    for key, item in pairs(value) do
      if type(key) ~= "string" then
        refuse(key, "each key of " .. where, "a string")
      end
      map[key] = read(item, option.of, where .. "." .. key)
    end
    return map
  end,
}

readers.table = {
  "table",
  function(value, option, where)
    if type(value) ~= "table" then
      refuse(value, where, "a table")
    end
    return options.check(option.options, value, where .. ".")
  end,
}

readers.either = {
  "any",
  function(value, option, where)
    for _, choice in ipairs(option.either) do
      if readers[choice.type][1] == type(value) then
        return read(value, choice, where)
      end
    end
    return read(value, option.either[1], where)
  end,
}

---@param value any
---@param option runnel.Option
---@param where string
---@return any
function read(value, option, where)
  if option.hidden and type(value) ~= "table" then
    error(where .. " must be a table", 0)
  end
  local result = readers[option.type][2](value, option, where)
  local unit = ({ size = " bytes", duration = " ms" })[option.type] or ""
  if option.min and result < option.min then
    refuse(value, where, "at least " .. option.min .. unit)
  elseif option.max and result > option.max then
    refuse(value, where, "at most " .. option.max .. unit)
  end
  return result
end

---Returns a new table with defaults filled in, sizes in bytes, durations in milliseconds and paths
---absolute. Raises a message with no position in it.
---@param declared runnel.Option[]
---@param given table
---@param prefix? string  put before each name in messages
---@return table
function options.check(declared, given, prefix)
  prefix = prefix or ""
  local names, known, checked = {}, {}, {}
  for i, option in ipairs(declared) do
    names[i], known[option.name] = option.name, true
  end
  for key in pairs(given) do
    if type(key) ~= "string" then
      error(("options are written name = value, as in %s%s = ..."):format(prefix, names[1] or "name"), 0)
    elseif not known[key] then
      error(('unknown option "%s%s"; %s'):format(prefix, key, options.suggest(key, names)), 0)
    end
  end
  for _, option in ipairs(declared) do
    local value = given[option.name]
    if value == nil then
      value = option.default
    end
    if value ~= nil then
      checked[option.name] = read(value, option, prefix .. option.name)
    elseif option.required then
      error(("%s%s is required: %s"):format(prefix, option.name, option.help), 0)
    end
  end
  return checked
end

return options
