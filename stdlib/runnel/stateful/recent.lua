---A record for each key that was used lately. Keys are used in rounds of half of `max_keys`, and
---those of the last two rounds are remembered.
---
---A row of state for each key would cost a database write for nearly every event. So each batch saves
---its changes as one page, and a round's pages are deleted together.
local Kept = require "runnel.stateful.kept"
local common = require "runnel.stateful.common"
local json = require "runnel.json"
local log = require "runnel.log"

---@class runnel.Round
---@field number integer
---@field records table<string, table>
---@field count integer  of records
---@field changed table<string, table>  the records for its next page
---@field pages integer
---@field written integer  records in its pages, with repeats

---@class runnel.Recent
---@field private rows runnel.StateTable  "by", and the pages as "ROUND PAGE", oldest first
---@field private key_of fun(e: runnel.Event): string
---@field private per_round integer
---@field private current runnel.Round
---@field private previous runnel.Round
---@field private expired runnel.Round[]  whose pages are still to be deleted
local Recent = {}
Recent.__index = Recent

---Longer keys are replaced by their hash, so that the number of keys bounds the memory.
local LONGEST_KEY = 48

---@type runnel.Option
Recent.max_keys = {
  name = "max_keys",
  type = "integer",
  default = 200000,
  min = 2,
  max = 2000000,
  help = "the most keys that it remembers; at least the latest half of that many are always kept",
}

---@param number integer
---@return runnel.Round
local function new_round(number)
  return { number = number, records = {}, count = 0, changed = {}, pages = 0, written = 0 }
end

---@param round runnel.Round
---@param page table<string, table>
local function read_page(round, page)
  round.pages = round.pages + 1
  for key, record in pairs(page) do
    round.count, round.written = round.count + (round.records[key] and 0 or 1), round.written + 1
    round.records[key] = record
  end
end

---@param prefix string
---@param options { by: string[], max_keys: integer }
---@return runnel.Recent
function Recent.open(prefix, options)
  local rows, by, rounds, last = Kept.rows(prefix), json.encode(options.by), {}, 1
  local stale = (rows:get "by" or by) ~= by
  if stale then
    log.info("%s has another by, and starts afresh", prefix)
  end
  for _, row in ipairs(rows:keys()) do
    local number = tonumber(row:match "^%d+")
    if stale then
      rows:set(row, nil)
    elseif number then
      rounds[number], last = rounds[number] or new_round(number), math.max(last, number)
      read_page(rounds[number], Kept.decode(rows:get(row)))
    end
  end
  rows:set("by", by)
  return setmetatable({
    rows = rows,
    key_of = common.key_reader(options.by),
    per_round = math.floor(options.max_keys / 2),
    current = rounds[last] or new_round(last),
    previous = rounds[last - 1] or new_round(last - 1),
    expired = {},
  }, Recent)
end

---The record of the event's key, for the caller to change. It is empty at first.
---@param e runnel.Event
---@return table
function Recent:record(e)
  local round, key = self.current, self.key_of(e)
  key = #key > LONGEST_KEY and common.digest(key) or key
  local record = round.records[key]
  if not record then
    record = self.previous.records[key] or { nil }
    if round.count >= self.per_round then
      table.insert(self.expired, self.previous)
      self.previous, self.current = round, new_round(round.number + 1)
      round = self.current
    end
    round.records[key], round.count = record, round.count + 1
  end
  if not round.changed[key] then
    round.changed[key], round.written = record, round.written + 1
  end
  return record
end

---@param round runnel.Round
function Recent:delete_pages(round)
  for page = 1, round.pages do
    self.rows:set(round.number .. " " .. page, nil)
  end
  round.pages = 0
end

---@param round runnel.Round
function Recent:save_round(round)
  if not next(round.changed) then
    return
  elseif round.written > 2 * round.count then
    self:delete_pages(round)
    round.changed, round.written = round.records, round.count
  end
  self.rows:set(round.number .. " " .. round.pages + 1, Kept.encode(round.changed))
  round.changed, round.pages = {}, round.pages + 1
end

function Recent:save()
  for i, round in ipairs(self.expired) do
    self:delete_pages(round)
    self.expired[i] = nil
  end
  self:save_round(self.previous)
  self:save_round(self.current)
end

---Makes a timed step that calls `decide(record, e)` for each event, and drops it on false.
---@param prefix string
---@param options { by: string[], max_keys: integer }
---@param decide fun(record: table, e: runnel.Event): boolean
---@return runnel.Step
function Recent.step(prefix, options, decide)
  return common.timed(function()
    local recent = Recent.open(prefix, options)
    return {
      take = function(_, e)
        return (decide(recent:record(e), e))
      end,
      after = function()
        recent:save()
      end,
    }
  end)
end

return Recent
