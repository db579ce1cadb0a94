---Joins fragments into lines, and lines into events, for each stream of each container's file.
local Kept = require "runnel.stateful.kept"
local common = require "runnel.stateful.common"
local event = require "runnel.event"
local unwrap = require "runnel.parse.container.unwrap"

---Pieces of text that wait for more.
---@class runnel.Pile
---@field [integer] string
---@field at number  the time of the first
---@field bytes integer

---What is held for one stream of one file.
---@class runnel.Strand
---@field fields table  for an event that is emitted with no line at hand
---@field file string?
---@field quiet integer  ticks since its last line
---@field fragments runnel.Pile?
---@field lines runnel.Pile?

---@class runnel.Joiner
---@field private options table
---@field private rule runnel.JoinRule?
---@field private strands runnel.Kept
---@field private ready table  text, time and error of each event that the present line has finished
---@field private ready_count integer
local Joiner = {}
Joiner.__index = Joiner

---@class runnel.JoinRule
---@field begins fun(line: string): boolean
---@field terminator string?
---@field join string
---@field timeout integer
---@field max_lines integer

local MOST_STRANDS, MOST_BYTES = 10000, 32 * 2 ^ 20
local UNREADABLE = "parse.container: the line is neither CRI's \"TIME STREAM F|P TEXT\" nor Docker's JSON"
local UNFINISHED = "parse.container: the rest of this line did not arrive"
local UNTERMINATED = "parse.container: the event's terminator did not arrive"
local TOO_LONG = "parse.container: the event reached max_size or max_lines, and goes on in the next"
local TOO_MANY = "parse.container: too many events were unfinished at once; this one may go on in the next"

---@param prefix string
---@param options table
---@param rule runnel.JoinRule?
---@return runnel.Joiner
function Joiner.open(prefix, options, rule)
  local strands = Kept.open(prefix)
  return setmetatable({ options = options, rule = rule, strands = strands, ready = {}, ready_count = 0 }, Joiner)
end

---@param pile runnel.Pile?
---@param text string
---@param at number
---@return runnel.Pile
local function add(pile, text, at)
  if not pile then
    return { text, at = at, bytes = #text + 1 }
  end
  pile[#pile + 1], pile.bytes = text, pile.bytes + #text + 1
  return pile
end

---@param text string
---@param at number
---@param problem string?
function Joiner:finish(text, at, problem)
  local ready, count = self.ready, self.ready_count
  ready[count + 1], ready[count + 2], ready[count + 3], self.ready_count = text, at, problem or false, count + 3
end

---@param strand runnel.Strand
---@param problem string?
function Joiner:finish_lines(strand, problem)
  local lines = strand.lines
  if lines then
    local last = #lines
    while lines[last] == "" do
      last = last - 1
    end
    strand.lines = nil
    local join = self.rule and self.rule.join or "\n"
    self:finish(last == 1 and lines[1] or table.concat(lines, join, 1, last), lines.at, problem)
  end
end

---@param strand runnel.Strand
---@param line string
---@param at number
---@param begins boolean
function Joiner:add_line(strand, line, at, begins)
  local rule = self.rule
  if begins then
    self:finish_lines(strand)
  end
  if not rule then
    self:finish(line, at)
  elseif strand.lines or line ~= "" then
    local lines = add(strand.lines, line, at)
    strand.lines = lines
    if rule.terminator and line:sub(-#rule.terminator) == rule.terminator then
      self:finish_lines(strand)
    elseif #lines >= rule.max_lines or lines.bytes > self.options.max_size then
      self:finish_lines(strand, TOO_LONG)
    end
  end
end

---@param strand runnel.Strand
---@param problem string
function Joiner:cut_fragments(strand, problem)
  local fragments = strand.fragments
  if fragments then
    self:finish_lines(strand)
    self:finish(table.concat(fragments), fragments.at, problem)
    strand.fragments = nil
  end
end

---Emits the finished events from the one at `first`.
---@param strand runnel.Strand
---@param first integer
---@param emit function
function Joiner:emit_ready(strand, first, emit)
  local ready, fields = self.ready, strand.fields
  for i = first, self.ready_count, 3 do
    fields._raw, fields._time, fields._error = ready[i], ready[i + 1], ready[i + 2] or nil
    emit(fields)
  end
  fields._raw, fields._error, self.ready_count = nil, nil, 0
end

---@param e runnel.Event
---@param emit function
---@return boolean keep
function Joiner:take(e, emit)
  local line = e._raw or ""
  local text, stream, at, ends = unwrap(line)
  if not text then
    if not line:find "%S" then
      return false
    end
    e._error = e._error or UNREADABLE
    event.time_unknown(e)
    return true
  end
  local strands, rule = self.strands, self.rule
  e.stream = stream
  if ends and not rule and strands.count == 0 then
    e._raw, e._time = text, at
    return true
  end

  local key = event.stream(e) .. " " .. stream
  local strand = strands.items[key]
  if ends and strand and strand.fragments then
    text, at = table.concat(strand.fragments) .. text, strand.fragments.at
  end
  local begins = ends and (not rule or (text ~= "" and rule.begins(text))) -- the last thing that may raise
  if not strand then
    if begins and not rule then
      e._raw, e._time = text, at
      return true
    end
    strand = { fields = event.copy(e) }
    strand.fields._raw = nil
    strand.file = e._file
    strands:set(key, strand)
  end
  strand.quiet, strands.changed[key], self.ready_count = 0, true, 0
  if ends then
    strand.fragments = nil
    self:add_line(strand, text, at, begins or false)
  else
    strand.fragments = add(strand.fragments, text, at)
    if strand.fragments.bytes > self.options.max_size then
      self:cut_fragments(strand, TOO_LONG)
    end
  end

  if self.ready_count == 0 then
    return false
  end
  local ready = self.ready
  e._raw, e._time, e._error = ready[1], ready[2], ready[3] or e._error
  if self.ready_count > 3 then
    self:emit_ready(strand, 4, emit)
  end
  return true
end

---@param key string
---@param emit function
---@param problem string?  why it cannot wait, if not because it has waited long enough
function Joiner:flush(key, emit, problem)
  local strand = self.strands.items[key]
  self.ready_count = 0
  self:finish_lines(strand, problem or self.rule and self.rule.terminator and UNTERMINATED)
  self:cut_fragments(strand, problem or UNFINISHED)
  strand.fields._file = strand.file
  self:emit_ready(strand, 1, emit)
  self.strands:set(key, nil)
end

---@param emit function
---@param moment { reason: string, unheard: boolean }
function Joiner:after(emit, moment)
  local strands, due = self.strands, {}
  local counts = moment.reason == "tick" and not moment.unheard
  for key in pairs((counts or moment.reason == "end") and strands.items or strands.changed) do
    local strand = strands.items[key]
    local timeout = strand.fragments and self.options.timeout or strand.lines and self.rule and self.rule.timeout
    if counts then
      strand.quiet, strands.changed[key] = strand.quiet + 1, true
    end
    if not timeout or moment.reason == "end" or (strand.quiet - 1) * common.TICK_MS >= timeout then
      due[#due + 1] = key
    end
  end
  table.sort(due)
  for _, key in ipairs(due) do
    self:flush(key, emit)
  end
  strands:save()
  if strands.count > MOST_STRANDS or strands.bytes > MOST_BYTES then
    for key in pairs(strands.items) do
      self:flush(key, emit, TOO_MANY)
    end
    strands:save()
  end
end

return Joiner
