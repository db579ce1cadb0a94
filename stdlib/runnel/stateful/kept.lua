---A Lua table that is mirrored in `runnel.state`. A timed step works on `items` at full speed, and
---calls `save` from its `after`. It forgets nothing by itself: its owner keeps it within bounds.
local buffer = require "string.buffer"
local state = require "runnel.state"

---@class runnel.Kept
---@field items table<string, any>
---@field changed table<string, true>  the owner adds the key of each item that it edits in place
---@field count integer
---@field bytes integer  of the keys and items, as last saved
---@field private sizes table<string, integer>
---@field private rows runnel.StateTable
local Kept = {}
Kept.__index = Kept

local scratch = buffer.new()

---Raises unless the item is made of strings, numbers, booleans, nulls and tables.
---@param item any
---@return string
function Kept.encode(item)
  return scratch:reset():encode(item):tostring()
end

Kept.decode = buffer.decode

---A table of `runnel.state` that forgets nothing.
---@param name string
---@return runnel.StateTable
function Kept.table(name)
  return state.table { name = name, max_keys = 2 ^ 40, max_size = "1TiB" }
end

---Reads what was saved under the name. Only inside a step.
---@param name string
---@return runnel.Kept
function Kept.open(name)
  local rows = Kept.table(name)
  local self = setmetatable({ rows = rows, items = {}, sizes = {}, changed = {}, count = 0, bytes = 0 }, Kept)
  for _, key in ipairs(rows:keys()) do
    local text = rows:get(key)
    self.items[key], self.sizes[key] = buffer.decode(text), #key + #text
    self.count, self.bytes = self.count + 1, self.bytes + #key + #text
  end
  return self
end

---@param key string
---@param item any  nil removes it
function Kept:set(key, item)
  self.count = self.count + (item ~= nil and 1 or 0) - (self.items[key] ~= nil and 1 or 0)
  self.items[key], self.changed[key] = item, true
end

---Writes what changed.
---@return string? problem  if some item could not be encoded, and so was not written
function Kept:save()
  local problem
  for key in pairs(self.changed) do
    local item, ok, text = self.items[key], true, nil
    if item ~= nil then
      ok, text = pcall(Kept.encode, item)
    end
    if ok then
      local size = text and #key + #text
      self.rows:set(key, text)
      self.bytes = self.bytes + (size or 0) - (self.sizes[key] or 0)
      self.sizes[key], self.changed[key] = size, nil
    else
      problem = text
    end
  end
  return problem
end

return Kept
