---A record for each key that was used lately. When half of `max_keys` keys have been used since the
---last sweep, the others are forgotten.
local Kept = require "runnel.stateful.kept"
local common = require "runnel.stateful.common"
local json = require "runnel.json"
local log = require "runnel.log"

---@class runnel.Recent
---@field private kept runnel.Kept  of lists, whose first slot is the round in which each was last used
---@field private key_of fun(e: runnel.Event): string
---@field private per_round integer
---@field private round integer
---@field private used integer  keys in this round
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
  help = "the most keys that it remembers; at least the latest half of that many are always kept",
}

---@param prefix string
---@param options { by: string[], max_keys: integer }
---@return runnel.Recent
function Recent.open(prefix, options)
  local kept, about, by = Kept.open(prefix .. " keys"), Kept.open(prefix), json.encode(options.by)
  if about.items.by ~= by then
    if kept.count > 0 then
      log.info("%s has another by, and starts afresh", prefix)
    end
    for key in pairs(kept.items) do
      kept:set(key, nil)
    end
    kept:save()
    about:set("by", by)
    about:save()
  end
  local round, used = 0, 0
  for _, record in pairs(kept.items) do
    if record[1] > round then
      round, used = record[1], 0
    end
    used = used + (record[1] == round and 1 or 0)
  end
  local key_of, per_round = common.key_reader(options.by), math.floor(options.max_keys / 2)
  return setmetatable({ kept = kept, key_of = key_of, per_round = per_round, round = round, used = used }, Recent)
end

function Recent:sweep()
  for key, record in pairs(self.kept.items) do
    if record[1] < self.round then
      self.kept:set(key, nil)
    end
  end
  self.round, self.used = self.round + 1, 0
end

---The record of the event's key. Its slots from 2 on are the caller's to change, and nil at first.
---@param e runnel.Event
---@return table
function Recent:record(e)
  local kept, key = self.kept, self.key_of(e)
  key = #key > LONGEST_KEY and ("#%x %x"):format(common.hash(key), common.hash("#" .. key)) or key
  local record = kept.items[key]
  if not record or record[1] < self.round then
    record = record or { 0, nil }
    if self.used >= self.per_round then
      self:sweep()
    end
    record[1], self.used = self.round, self.used + 1
    kept:set(key, record)
  end
  kept.changed[key] = true
  return record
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
        recent.kept:save()
      end,
    }
  end)
end

return Recent
