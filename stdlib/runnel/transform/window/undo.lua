---Takes back what a `reduce` did before it threw. A small table is encoded before each call. A large
---one is encoded seldom, and rebuilt from that and from copies of the events since, so the cost of an
---event does not grow with the table.
local buffer = require "string.buffer"
local event = require "runnel.event"
local json = require "runnel.json"
local log = require "runnel.log"

---@class runnel.Undo
---@field private buffers table[]  one for each window of the present event
---@field private encoded boolean[]  whether that buffer holds the table
---@field private histories table<table, { text: string, [integer]: table }>  by group, for large tables
local Undo = {}
Undo.__index = Undo

local SMALL_BYTES, BYTES_PER_COPY = 2048, 64
local MARKS = { metatable = { getmetatable(json.array()), getmetatable(json.object()) } }
local decoder = buffer.new(0, MARKS)

---@return runnel.Undo
function Undo.new()
  return setmetatable({ buffers = {}, encoded = {}, histories = {} }, Undo)
end

---@param e runnel.Event
---@return table
local function copy_of(e)
  local copy = event.copy(e)
  copy._file, copy._offset, copy._peer = e._file, e._offset, e._peer
  return copy
end

---Comes before `reduce` gets the table and the event.
---@param slot integer  which of the event's windows it is
---@param group table
---@param held table
---@param e runnel.Event
function Undo:prepare(slot, group, held, e)
  local history = self.histories[group]
  if history and #history * BYTES_PER_COPY < #history.text then
    history[#history + 1] = copy_of(e)
    return
  end
  local into = self.buffers[slot] or buffer.new(0, MARKS)
  self.buffers[slot], self.encoded[slot] = into, pcall(into.encode, into:reset(), held)
  if self.encoded[slot] and #into > SMALL_BYTES then
    self.histories[group] = { text = into:get(), copy_of(e) }
  elseif history then
    self.histories[group] = nil
  end
end

---@param history table
---@param reduce function
---@return table
local function rebuild(history, reduce)
  local held = decoder:set(history.text):decode() --[[@as table]]
  for i = 1, #history - 1 do
    held = reduce(held, history[i]) or held
  end
  return held
end

---@param slot integer
---@param group table
---@param reduce function
---@return any held  as it was at `prepare`; nil if that cannot be had
function Undo:restore(slot, group, reduce)
  local history = self.histories[group]
  if not history then
    return self.encoded[slot] and self.buffers[slot]:decode() or nil
  end
  self.histories[group] = nil
  local rebuilt, held = pcall(rebuild, history, reduce)
  if not rebuilt then
    log.warn("transform.window keeps what reduce changed before it threw, as it fails on a copied event: %s", held)
  end
  return rebuilt and held or nil
end

function Undo:forget()
  if next(self.histories) then
    self.histories = {}
  end
end

return Undo
