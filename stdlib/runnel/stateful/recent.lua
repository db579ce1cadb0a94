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
---@field records table<string, any>
---@field count integer  of records
---@field changed table<string, any>  the records for its next page
---@field pages integer
---@field written integer  records in its pages, with repeats

---Gets the key's record, or nil. Returns whether the event passes, and the record to remember.
---@alias runnel.Decide fun(record: any, e: runnel.Event): boolean, any

---@class runnel.Recent
---@field private decide runnel.Decide
---@field private rows runnel.StateTable  "by", and the pages as "ROUND PAGE", oldest first
---@field private key_of fun(e: runnel.Event): string
---@field private per_round integer
---@field private current runnel.Round
---@field private previous runnel.Round
---@field private expired runnel.Round[]  whose pages are still to be deleted
local Recent = {}
Recent.__index = Recent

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
---@param page table<string, any>
local function read_page(round, page)
  round.pages = round.pages + 1
  for key, record in pairs(page) do
    round.count, round.written = round.count + (round.records[key] and 0 or 1), round.written + 1
    round.records[key] = record
  end
end

---@param prefix string
---@param options { by: string[], max_keys: integer }
---@param decide runnel.Decide
---@return runnel.Recent
local function open(prefix, options, decide)
  local rows, by, rounds, last = Kept.table(prefix), json.encode(options.by), {}, 1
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
    decide = decide,
    key_of = common.key_reader(options.by),
    per_round = math.floor(options.max_keys / 2),
    current = rounds[last] or new_round(last),
    previous = rounds[last - 1] or new_round(last - 1),
    expired = {},
  }, Recent)
end

---@param e runnel.Event
---@return boolean keep
function Recent:take(e)
  local round, key = self.current, self.key_of(e)
  local held = round.records[key]
  local keep, record = self.decide(held or self.previous.records[key], e)
  if not held then
    if round.count >= self.per_round then
      table.insert(self.expired, self.previous)
      self.previous, self.current = round, new_round(round.number + 1)
      round = self.current
    end
    round.count = round.count + 1
  end
  round.written = round.written + (round.changed[key] and 0 or 1)
  round.records[key], round.changed[key] = record, record
  return keep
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

function Recent:after()
  for i, round in ipairs(self.expired) do
    self:delete_pages(round)
    self.expired[i] = nil
  end
  self:save_round(self.previous)
  self:save_round(self.current)
end

---@param prefix string
---@param options { by: string[], max_keys: integer }
---@param decide runnel.Decide
---@return runnel.Step
function Recent.step(prefix, options, decide)
  return common.timed(function()
    return open(prefix, options, decide)
  end)
end

return Recent
