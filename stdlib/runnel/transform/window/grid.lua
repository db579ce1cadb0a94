---Where windows start and end. In a zone they follow its clock, so a day may have 23 or 25 hours.
local time = require "runnel.time"

---@class runnel.Grid
---@field private size integer
---@field private slide integer
---@field private zone string?
---@field private quarter number?  the quarter of an hour that `held_offset` is for
---@field private held_offset number
---@field private first number?  with `last`, the clock times that `starts` and `ends` are for
---@field private last number?
---@field private starts number[]
---@field private ends number[]
local Grid = {}
Grid.__index = Grid

local HOUR, DAY = 3600e3, 86400e3

---Raises unless every change of a zone's clock falls inside a window or between two.
---@param shape runnel.WindowShape
function Grid.check(shape)
  if shape.zone and HOUR % shape.slide ~= 0 and (shape.slide % HOUR ~= 0 or shape.size % HOUR ~= 0) then
    error("with a zone, size and slide must be whole hours, or slide must divide an hour", 0)
  elseif shape.zone then
    time.format(0, nil, shape.zone)
  end
end

---@param shape runnel.WindowShape
---@return runnel.Grid
function Grid.new(shape)
  return setmetatable({ size = shape.size, slide = shape.slide, zone = shape.zone, starts = {}, ends = {} }, Grid)
end

---Windows that start every hour or more often ignore whole hours, so a repeated hour gets its own.
---@param at number
---@return number ms
function Grid:offset(at)
  if not self.zone then
    return 0
  end
  local quarter = at - at % (HOUR / 4)
  if quarter ~= self.quarter then
    local sign, hours, minutes = time.format(quarter, "%z", self.zone):match "^(.)(%d%d)(%d%d)"
    local offset = (hours * 60 + minutes) * (sign == "-" and -60e3 or 60e3)
    self.quarter, self.held_offset = quarter, self.slide > HOUR and offset or offset % HOUR
  end
  return self.held_offset
end

---The first moment at which the zone's clock shows this time, or has skipped it.
---@param clock number
---@return number
function Grid:moment_of(clock)
  local before, after = self:offset(clock - DAY), self:offset(clock + DAY)
  local changed = self:offset(clock - before) ~= before and self:offset(clock - after) == after
  return clock - (changed and after or before)
end

---@param start number
---@return number
function Grid:finish(start)
  local clock = start + self:offset(start)
  return self.zone and self:moment_of(clock - clock % self.slide + self.size) or start + self.size
end

---The windows that hold a time, the latest first. The lists last until the next call.
---@param at number
---@return number[] starts
---@return number[] ends
function Grid:windows_at(at)
  local clock, size, slide = at + self:offset(at), self.size, self.slide
  local last, first = clock - clock % slide, clock - size - (clock - size) % slide + slide
  local starts, ends = self.starts, self.ends
  if last ~= self.last or first ~= self.first then
    local count = (last - first) / slide + 1
    for i = 1, count do
      local start = last - (i - 1) * slide
      starts[i], ends[i] = self:moment_of(start), self:moment_of(start + size)
    end
    starts[count + 1], ends[count + 1], self.first, self.last = nil, nil, first, last
  end
  return starts, ends
end

return Grid
