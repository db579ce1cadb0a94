---A window step at work: which windows an event belongs to, and when each of them closes.
local Groups = require "runnel.transform.window.groups"
local Kept = require "runnel.stateful.kept"
local Progress = require "runnel.transform.window.progress"
local common = require "runnel.stateful.common"
local event = require "runnel.event"
local json = require "runnel.json"
local log = require "runnel.log"
local state = require "runnel.state"
local step = require "runnel.step"
local time = require "runnel.time"

---What is saved beside the groups.
---@class runnel.WindowLedger
---@field shapes table<integer, string>  as JSON, by serial number: the present one, and any not yet drained
---@field serial integer  the present shape's
---@field watermark number  every window that ends by this time is closed
---@field marks table<number, "closed"|"split">  by start: windows past the watermark that gave results
---@field split_through number  any window that starts by this time may have given results before
---@field ticks integer

---@class runnel.WindowRun
---@field private options table
---@field private prefix string
---@field private key_of fun(e: runnel.Event): string
---@field private kept runnel.Kept  holds the ledger
---@field private ledger runnel.WindowLedger
---@field private groups runnel.Groups
---@field private progress runnel.Progress
---@field private saved boolean?  whether this version has saved the ledger yet
local Run = {}
Run.__index = Run

local MOST_MARKS = 4096
---A window that holds a time between these has bounds that an event can have.
local EARLIEST, LATEST = -9.1e12, 9.1e12

---The windows of this pipeline that hold groups, so that one which an edit left behind is noticed.
local holders = state.table { name = "transform.window" }

---@param prefix string
---@param options table
---@param shape runnel.WindowShape
---@return runnel.WindowRun
function Run.open(prefix, options, shape)
  for _, other in ipairs(holders:keys()) do
    if not common.is_claimed(other) then
      log.warn("%s is no longer in the pipeline; its open windows are kept until a window has that name", other)
    end
  end
  local kept, text = Kept.open(prefix), json.encode(shape)
  local ledger = kept.items.ledger
    or { shapes = { text }, serial = 1, watermark = -math.huge, marks = {}, split_through = -math.huge, ticks = 0 }
  if ledger.shapes[ledger.serial] ~= text then
    log.info("%s has changed shape; its open windows are emitted now, marked partial", prefix)
    local old = json.decode(ledger.shapes[ledger.serial]) --[[@as runnel.WindowShape]]
    ledger.marks = old.size == shape.size and old.zone == shape.zone and ledger.marks or {}
    ledger.serial = ledger.serial + 1
    ledger.shapes[ledger.serial] = text
  end
  return setmetatable({
    options = options,
    prefix = prefix,
    key_of = common.key_reader(shape.by),
    kept = kept,
    ledger = ledger,
    groups = Groups.open(("%s groups %d"):format(prefix, ledger.serial), shape),
    progress = Progress.open(prefix .. " inputs", options.confirm),
  }, Run)
end

---@param at number
---@param why string
function Run:refuse(at, why)
  error(("%s: the event of %s is %s"):format(self.prefix, time.format(at), why), 0)
end

---@param start number  of one of the event's windows
---@param finish number
---@param at number  the event's time
---@param closed_by number
function Run:check_open(start, finish, at, closed_by)
  if finish <= closed_by or self.ledger.marks[start] == "closed" then
    local why = "late: its window, which ends at %s, has closed; raise lateness or idle to wait longer"
    self:refuse(at, why:format(time.format(finish)))
  end
end

---@param e runnel.Event
---@return false
function Run:take(e)
  local options, groups, at, now = self.options, self.groups, e._time, step.now()
  if event.time_is_unknown(e) then
    error(("%s: the event's time is unknown, so it fits no window: %s"):format(self.prefix, e._error or "unread"), 0)
  elseif at > now + options.max_ahead then
    self:refuse(at, "further in the future than max_ahead; check the writer's clock and the parser's zone")
  elseif at < EARLIEST or at > LATEST then
    self:refuse(at, "too far from the present for a window; check the parser's time format")
  end
  -- The input's own progress counts at once, so what is late does not depend on where batches end.
  local stream = event.stream(e)
  local closed_by = math.max(self.ledger.watermark, self.progress:reached(stream) - options.lateness)
  local starts, ends = groups.grid:windows_at(at)
  local key = self.key_of(e)
  groups.aggregator.read(e)
  self:check_open(starts[1], ends[1], at, closed_by)
  for i = 2, #starts do
    self:check_open(starts[i], ends[i], at, closed_by)
  end
  groups:add_to_all(starts, key, e, options.reduce)
  if at <= now then
    self.progress:note(stream, at, self.ledger.ticks)
  end
  return false
end

---Emits the groups of earlier shapes.
---@param emit function
function Run:drain_old_shapes(emit)
  local ledger = self.ledger
  for serial, text in pairs(ledger.shapes) do
    if serial ~= ledger.serial then
      local old = Groups.open(("%s groups %d"):format(self.prefix, serial), json.decode(text))
      for _, start in ipairs(old:starts(math.huge)) do
        ledger.split_through = math.max(ledger.split_through, old.grid:finish(start) - 1)
        if not old:emit(start, true, emit) then
          break
        end
      end
      old.kept:save()
      ledger.shapes[serial] = old.kept.count > 0 and text or nil
    end
  end
end

---@param ending_by number
---@param mark "closed"|"split"  whether a further event for these windows is late, or opens them again
---@param emit function
function Run:emit_through(ending_by, mark, emit)
  local ledger = self.ledger
  for _, start in ipairs(self.groups:starts(ending_by)) do
    if not self.groups:emit(start, ledger.marks[start] == "split" or start <= ledger.split_through, emit) then
      return
    end
    ledger.marks[start] = ledger.marks[start] == "closed" and "closed" or mark
  end
end

---Saves the groups. Those that are over the bounds, or cannot be saved, are emitted early.
---@param emit function
function Run:save_groups(emit)
  local kept, options = self.groups.kept, self.options
  local problem = kept:save()
  local function over()
    return problem or kept.count > options.max_groups or kept.bytes > options.max_size
  end
  if not over() then
    return
  end
  local why = problem and "cannot save what reduce made: " .. problem or "is at its max_groups or max_size"
  log.warn("%s %s; its oldest windows are emitted early, marked partial", self.prefix, why)
  for _, start in ipairs(self.groups:starts(math.huge)) do
    self.ledger.marks[start] = "split"
    local done = self.groups:emit(start, true, emit)
    problem = kept:save()
    if not (done and over()) then
      return
    end
  end
end

---Drops the marks that the watermark has passed, and the oldest if there are too many.
function Run:trim_marks()
  local ledger, starts = self.ledger, {}
  for start in pairs(ledger.marks) do
    if self.groups.grid:finish(start) <= ledger.watermark and not self.groups.windows[start] then
      ledger.marks[start] = nil
    else
      starts[#starts + 1] = start
    end
  end
  if #starts > MOST_MARKS then
    table.sort(starts)
    for i = 1, #starts - MOST_MARKS / 2 do
      ledger.marks[starts[i]], ledger.split_through = nil, math.max(ledger.split_through, starts[i])
    end
  end
end

---@param emit function
---@param moment { reason: string, now: number, unheard: boolean }
function Run:after(emit, moment)
  local ledger, options = self.ledger, self.options
  local counts = moment.reason == "tick" and not moment.unheard
  local slowest = self.progress:settle(ledger.ticks - math.ceil(options.idle / common.TICK_MS) - 1)
  local held = self.groups.kept.count
  self.groups.undo:forget()
  self:drain_old_shapes(emit)
  if slowest and not moment.unheard then
    ledger.watermark = math.max(ledger.watermark, math.min(slowest, moment.now) - options.lateness)
  end
  self:emit_through(ledger.watermark, "closed", emit)
  if moment.reason == "end" then
    self:emit_through(math.huge, "split", emit)
  elseif counts and not slowest then
    -- The watermark stays, so that an old log which goes on after a pause is not late from then on.
    self:emit_through(moment.now - options.lateness, "closed", emit)
  end
  self:save_groups(emit)
  self:trim_marks()

  ledger.ticks = ledger.ticks + (counts and slowest and 1 or 0)
  if slowest or held > 0 or moment.reason ~= "tick" or not self.saved then
    self.kept:set("ledger", ledger)
    self.kept:save()
    holders:set(self.prefix, self.groups.kept.count > 0 or nil)
    self.saved = true
  end
end

return Run
