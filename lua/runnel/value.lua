---Converts between Lua values and the core's, losing nothing that a script did not change.
local ffi = require "ffi"
local C = require "runnel.ffi"

local value = {}

local NULL, BOOLEAN, INTEGER, FLOAT = C.VALUE_NULL, C.VALUE_BOOLEAN, C.VALUE_INTEGER, C.VALUE_FLOAT
local DECIMAL, STRING, ARRAY, OBJECT = C.VALUE_DECIMAL, C.VALUE_STRING, C.VALUE_ARRAY, C.VALUE_OBJECT
local EXACT = 2 ^ 53
local to_string, cast, istype = ffi.string, ffi.cast, ffi.istype
local value_pointer, member_pointer = ffi.typeof "struct value *", ffi.typeof "struct member *"
local int64, uint64, double = ffi.typeof "int64_t", ffi.typeof "uint64_t", ffi.typeof "double"
local VALUE_SIZE, MEMBER_SIZE = ffi.sizeof "struct value", ffi.sizeof "struct member"

---JSON's null. It is cjson's too.
value.null = require("cjson").null
local null = value.null

---The metatable of tables that stay arrays when they are empty.
value.Array = {}
---The metatable of tables that stay objects when their keys are numbers.
value.Object = {}
local Array, Object = value.Array, value.Object

---An integer beyond 64 bits, as its digits.
local Huge = {
  __tostring = function(self)
    return self.digits
  end,
  __eq = function(a, b)
    return a.digits == b.digits
  end,
}

value.TOO_LARGE = "this call has added more than 64 MiB to its event, or its step 256 MiB to the batch"

---@alias runnel.Origins table<table, any>  for each table that was read, the value that it came from

---@param from any  a const struct value *
---@param origins? runnel.Origins  to add to
---@return any
local function read(from, origins)
  local kind = from.kind
  if kind == STRING then
    return to_string(from.text, from.len)
  elseif kind == INTEGER then
    local integer = from.integer
    return integer >= -EXACT and integer <= EXACT and tonumber(integer) or integer
  elseif kind == BOOLEAN then
    return from.integer ~= 0
  elseif kind == NULL then
    return null
  elseif kind == FLOAT then
    return from.number
  elseif kind == DECIMAL then
    local number = C.value_to_double(from)
    local digits = math.abs(number) > EXACT and to_string(from.text, from.len):match("^-?%d+$")
    return digits and setmetatable({ digits = digits }, Huge) or number
  end

  local result = {}
  if kind == ARRAY then
    for i = 0, from.len - 1 do
      result[i + 1] = read(from.items + i, origins)
    end
    setmetatable(result, Array)
  else
    for i = 0, from.len - 1 do
      local member = from.members[i]
      result[to_string(member.name.text, member.name.len)] = read(member.value, origins)
    end
  end
  if origins then
    origins[result] = from
  end
  return result
end
value.read = read

---@param memory any
---@return any
local function allocated(memory)
  if memory == nil then
    error(value.TOO_LARGE, 0)
  end
  return memory
end

---The length of a table that is a list, with a few holes at most.
---@param from table
---@return integer?
local function array_length(from)
  local count, last = 0, 0
  for key in next, from do
    if type(key) ~= "number" or key < 1 or key % 1 ~= 0 then
      return nil
    end
    count, last = count + 1, math.max(last, key)
  end
  local marked = getmetatable(from) == Array
  return (marked or count > 0) and last <= (marked and 2 * count + 8 or count) and last or nil
end

local write

---@param builder any
---@param to any
---@param from table
---@param length integer
---@param origins? runnel.Origins
---@param depth integer
local function write_array(builder, to, from, length, origins, depth)
  local origin = origins and origins[from]
  local known = origin and origin.kind == ARRAY and origin.len or 0
  local items = cast(value_pointer, allocated(C.builder_alloc(builder, length * VALUE_SIZE)))
  for i = 0, length - 1 do
    write(builder, items + i, rawget(from, i + 1), origin and i < known and origin.items + i or nil, origins, depth)
  end
  to.kind, to.len, to.items = ARRAY, length, items
end

---Keys keep the order in which they were read. New ones follow, sorted.
---@param builder any
---@param to any
---@param from table
---@param origins? runnel.Origins
---@param depth integer
local function write_object(builder, to, from, origins, depth)
  local left, count = {}, 0
  for key, item in next, from do
    if type(key) ~= "string" and type(key) ~= "number" then
      error("a table's keys must be strings or numbers to be stored, not a " .. type(key), 0)
    elseif left[tostring(key)] ~= nil then
      error(('a table with both %s and "%s" as keys cannot be stored'):format(key, key), 0)
    end
    left[tostring(key)], count = item, count + 1
  end
  local members = cast(member_pointer, allocated(C.builder_alloc(builder, count * MEMBER_SIZE)))
  local filled = 0

  local origin = origins and origins[from]
  for i = 0, origin and origin.kind == OBJECT and origin.len - 1 or -1 do
    ---@type any
    local old = origin and origin.members[i]
    local key = to_string(old.name.text, old.name.len)
    if left[key] ~= nil then
      members[filled].name = old.name
      write(builder, members[filled].value, left[key], old.value, origins, depth)
      filled, left[key] = filled + 1, nil
    end
  end

  local keys = {}
  for key in next, left do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  for _, key in ipairs(keys) do
    local name = members[filled].name
    name.text, name.len, name.hash = allocated(C.builder_text(builder, key, #key)), #key, C.script_hash_name(key, #key)
    write(builder, members[filled].value, left[key], nil, origins, depth)
    filled = filled + 1
  end
  to.kind, to.len, to.members = OBJECT, count, members
end

---@param builder any
---@param to any
---@param kind integer
---@param text string
local function write_text(builder, to, kind, text)
  to.kind, to.len, to.text = kind, #text, allocated(C.builder_text(builder, text, #text))
end

---@param builder any  a struct builder *
---@param to any  a struct value *
---@param from any
---@param replaced? any  the value that stood in its place
---@param origins? runnel.Origins
---@param depth? integer
function write(builder, to, from, replaced, origins, depth)
  local kind = type(from)
  to.len = 0
  if kind == "string" then
    write_text(builder, to, STRING, from)
  elseif kind == "number" then
    C.call_number(to, from, replaced)
  elseif kind == "boolean" then
    to.kind, to.integer = BOOLEAN, from and 1 or 0
  elseif kind == "nil" or rawequal(from, null) then
    to.kind, to.integer = NULL, 0
  elseif kind == "table" and getmetatable(from) == Huge then
    write_text(builder, to, DECIMAL, from.digits:match("^-?%d+$"))
  elseif kind == "table" then
    depth = (depth or 0) + 1
    if depth > C.VALUE_MAX_DEPTH then
      error("a table that contains itself, or is nested more than 128 deep, cannot be stored", 0)
    end
    local length = getmetatable(from) ~= Object and array_length(from)
    if length then
      write_array(builder, to, from, length, origins, depth)
    else
      write_object(builder, to, from, origins, depth)
    end
  elseif istype(uint64, from) and cast(int64, from) < 0 then
    write_text(builder, to, DECIMAL, (tostring(from):gsub("ULL", "")))
  elseif istype(int64, from) or istype(uint64, from) then
    to.kind, to.integer = INTEGER, from
  elseif istype(double, from) then
    to.kind, to.number = FLOAT, from
  else
    error(("a %s cannot be stored; use strings, numbers, booleans and tables"):format(kind), 0)
  end
end
value.write = write

---Builds a value in memory that lasts as long as the builder's contents.
---@param builder any
---@param from any
---@return any
function value.build(builder, from)
  local built = cast(value_pointer, allocated(C.builder_alloc(builder, VALUE_SIZE)))
  write(builder, built, from)
  return built
end

---Lends a Lua value to C for the length of one call.
---@generic T
---@param from any
---@param use fun(pointer: any, builder: any): T
---@return T
function value.with(from, use)
  local builder = C.builder_new()
  local ok, result = pcall(function()
    return use(value.build(builder, from), builder)
  end)
  C.builder_free(builder)
  if not ok then
    error(result, 0)
  end
  return result
end

---Calls a C function whose last parameter is `char **error`.
---@param c_function any
---@param ... any
---@return any? result
---@return string? problem
function value.try(c_function, ...)
  local arguments, count = { ... }, select("#", ...) + 1
  ---@type any
  local message = ffi.new "char *[1]"
  arguments[count] = message
  local result = c_function(unpack(arguments, 1, count))
  local problem = message[0] ~= nil and to_string(message[0]) or nil
  C.g_free(message[0])
  if result == nil or result == false then
    return nil, problem
  end
  return result
end

---As `try`, but raises the problem.
---@param c_function any
---@param ... any
---@return any
function value.checked(c_function, ...)
  local result, problem = value.try(c_function, ...)
  if not result then
    error(problem, 0)
  end
  return result
end

return value
