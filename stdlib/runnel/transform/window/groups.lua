---The open windows of one shape, each with a group for every key, and the results that they become.
local Kept = require "runnel.stateful.kept"
local aggregate = require "runnel.transform.window.aggregate"
local json = require "runnel.json"
local log = require "runnel.log"
local time = require "runnel.time"

---Everything that gives a group's slots their meaning.
---@class runnel.WindowShape
---@field size integer
---@field slide integer
---@field by string[]
---@field aggregates runnel.Aggregate[]
---@field version string?  set if there is a reduce function

---@class runnel.Groups
---@field shape runnel.WindowShape
---@field aggregator runnel.Aggregator
---@field kept runnel.Kept  the groups, each in the row "START KEY"
---@field windows table<number, table<string, string>>  for each start and key, the row
local Groups = {}
Groups.__index = Groups

local BY, REDUCED = 1, 2

---@param name string  of its state
---@param shape runnel.WindowShape
---@return runnel.Groups
function Groups.open(name, shape)
  local kept, windows = Kept.open(name), {}
  for row in pairs(kept.items) do
    local digits, key = row:match "^(%S+) (.*)$"
    local start = tonumber(digits) --[[@as number]]
    windows[start] = windows[start] or {}
    windows[start][key] = row
  end
  local aggregator = aggregate.compile(shape.aggregates)
  return setmetatable({ shape = shape, aggregator = aggregator, kept = kept, windows = windows }, Groups)
end

---@param group table
---@param e runnel.Event
---@param reduce function
local function reduce_into(group, e, reduce)
  local held = group[REDUCED] or {}
  local returned = reduce(held, e)
  if returned ~= nil and type(returned) ~= "table" then
    error("reduce must change the table that it is given, or return another; not a " .. type(returned), 0)
  end
  group[REDUCED] = returned or held
end

---@param start number
---@param key string
---@param e runnel.Event
---@param reduce? function
---@return table group
function Groups:create(start, key, e, reduce)
  local by = {}
  for _, field in ipairs(self.shape.by) do
    local item = e[field]
    by[field] = type(item) == "table" and { json.encode(item) } or item
  end
  local group = self.aggregator.new(by)
  if reduce then
    reduce_into(group, e, reduce)
    local storable, problem = pcall(Kept.encode, group)
    if not storable then
      error("reduce may keep only strings, numbers, booleans and tables: " .. problem, 0)
    end
  end
  local row = ("%d %s"):format(start, key)
  self.windows[start] = self.windows[start] or {}
  self.windows[start][key] = row
  self.kept:set(row, group)
  return group
end

---Adds the event, which the aggregator has read, to one window.
---@param start number
---@param key string
---@param e runnel.Event
---@param reduce? function
function Groups:add(start, key, e, reduce)
  local window, kept = self.windows[start], self.kept
  local row = window and window[key]
  local group
  if row then
    group, kept.changed[row] = kept.items[row], true
    if reduce then
      reduce_into(group, e, reduce)
    end
  else
    group = self:create(start, key, e, reduce)
  end
  self.aggregator.add(group)
end

---@param map table
---@param most? number
---@return any[]
local function sorted_keys(map, most)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = (not most or key <= most) and key or nil
  end
  table.sort(keys)
  return keys
end

---@param ending_by number
---@return number[] starts  of the windows that end by then, oldest first
function Groups:starts(ending_by)
  return sorted_keys(self.windows, ending_by - self.shape.size)
end

---@param group table
---@param reduced table
---@param shared table  what every result of its window has
---@return table
function Groups:result(group, reduced, shared)
  local result = {}
  for field, item in pairs(reduced) do
    result[field] = item
  end
  for field, item in pairs(group[BY]) do
    result[field] = type(item) == "table" and json.decode(item[1]) or item
  end
  self.aggregator.results(group, result)
  for field, item in pairs(shared) do
    result[field] = item
  end
  return result
end

local NOTHING = {}

---Emits a window's results in the order of their keys, and forgets it.
---@param start number
---@param partial boolean
---@param emit function
---@return boolean done  false if this call can emit no more; the rest of the window stays
function Groups:emit(start, partial, emit)
  local window = self.windows[start]
  local shared = {
    _time = start,
    window_start = time.format(start),
    window_end = time.format(start + self.shape.size),
    partial = partial or nil,
  }
  for _, key in ipairs(sorted_keys(window)) do
    local group = self.kept.items[window[key]]
    local emitted, problem = pcall(emit, self:result(group, group[REDUCED] or NOTHING, shared))
    if not emitted and group[REDUCED] and not pcall(json.encode, group[REDUCED]) then
      local result = self:result(group, NOTHING, shared)
      result._error = "transform.window: what reduce made does not fit in an event: " .. tostring(problem)
      emitted = pcall(emit, result)
    end
    if not emitted then
      log.warn("transform.window keeps the rest of its results for its next turn: %s", problem)
      return false
    end
    self.kept:set(window[key], nil)
    window[key] = nil
  end
  self.windows[start] = nil
  return true
end

return Groups
