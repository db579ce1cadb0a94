---JSON that keeps 64-bit integers exact and `[]` apart from `{}`.
local ffi = require "ffi"
local C = require "runnel.ffi"
local handle = require "runnel.handle"
local value = require "runnel.value"

local json = {}

local call = handle.call
---@type any
local span = ffi.new "struct span"
---@type any
local built = ffi.new "struct value"

---A field that is present and null. Test for it with `==`.
json.null = value.null

---Marks a table as an array, even when it is empty.
---@param items? table
---@return table
function json.array(items)
  return setmetatable(items or {}, value.Array)
end

---Marks a table as an object, even when its keys are numbers.
---@param members? table
---@return table
function json.object(members)
  return setmetatable(members or {}, value.Object)
end

---A number that is stored as a float even when it is whole.
---@param number number
---@return ffi.cdata*
function json.float(number)
  return ffi.new("double", number)
end

---@param text string
---@return any? value
---@return string? problem
function json.decode(text)
  if type(text) ~= "string" then
    error("json.decode takes a string, not a " .. type(text), 0)
  end
  local decoded, problem = value.try(C.script_json_decode, call, text, #text)
  if not decoded then
    return nil, problem
  end
  return value.read(decoded)
end

---An event gives an object of its fields. A table's keys come out sorted.
---@param item any
---@return string
function json.encode(item)
  if ffi.istype("struct runnel_event *", item) then
    handle.check(item)
    handle.write_back()
    built.kind, built.len, built.members = C.VALUE_OBJECT, call.event.count, call.event.fields
  else
    value.write(C.script_scratch(call), built, item, nil, handle.open.origins)
  end
  C.script_json_encode(call, built, span)
  return ffi.string(span.ptr, span.len)
end

return json
