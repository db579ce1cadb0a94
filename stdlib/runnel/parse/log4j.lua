---Compiles a log4j pattern twice: to a dissector for the ordinary event, and to a regular expression for one whose
---values hold the pattern's own punctuation.
local common = require "runnel.parse.common"
local read_pattern = require "runnel.parse.log4j_pattern"
local shape = require "runnel.parse.shape"
local step = require "runnel.step"

---@param items table
---@param i integer
---@param way 1|-1
---@return any item  the next one that way that is not a mark
---@return integer index
local function neighbour(items, i, way)
  repeat
    i = i + way
  until not items[i] or items[i].shape ~= "mark"
  return items[i], i
end

---In "%t:%C" the thread may hold colons, so the class must not: that is what says where the thread ends. Likewise
---in "%C.%M", a method holds no dot.
---@param items table
---@param i integer
---@return string  the character that word i may not hold, besides a space
local function barred_from_word(items, i)
  local before, at = neighbour(items, i, -1)
  if items[i].name == "method" and before == "." then
    return "."
  end
  local follows_text = type(before) == "string" and (neighbour(items, at, -1) or {}).shape == "text"
  return follows_text and before:match "[^%w%s._$\128-\255]$" or "\n"
end

---@param item runnel.log4j.Conversion
---@return table capture
local function capture_of(item)
  return {
    name = item.name,
    type = item.shape == "time" and not item.name and "time" or item.shape == "number" and "integer" or "string",
    absent = item.absent,
    trim = item.trim or (item.width ~= nil and item.shape ~= "word" and item.shape ~= "number"),
  }
end

---@param items table
---@return table? attempt  nil if two conversions touch, or the pattern has marks
local function dissector(items)
  local dissect = {}
  for i, item in ipairs(items) do
    local capture = type(item) == "table" and capture_of(item)
    if item.shape == "mark" or (capture and type(items[i + 1]) == "table") then
      return nil
    elseif item.shape == "time" then
      capture.at_least = select(2, shape.time(item.format))
    elseif item.shape == "word" or item.shape == "number" then
      capture.without, capture.pad = " " .. barred_from_word(items, i), item.width
    elseif capture then
      -- Padding must not be taken for a literal that starts with a space.
      capture.empty, capture.at_least = true, (items[i + 1] or ""):find "^ " and item.width or nil
      capture.without = (item.shape == "text" or i < #items) and "\n" or nil
    end
    dissect[i] = capture or item
  end
  return { dissect = dissect }
end

---@param items table
---@param i integer
---@return string
local function shape_regex(items, i)
  local item = items[i]
  if item.shape == "time" then
    return (shape.time(item.format))
  elseif item.shape == "word" then
    local touches = type((neighbour(items, i, 1))) == "table"
    return ("[^\\s\\e%s]+%s"):format(shape.literal(barred_from_word(items, i)), touches and "" or "?")
  elseif item.shape == "number" then
    return item.absent and [[\d{1,19}|\?]] or [[\d{1,19}]]
  elseif item.shape == "message" then
    return i == #items and ".*" or ".*?"
  end
  return [[[^\n]*?]]
end

---@param items table
---@return table attempt
local function expression(items)
  local parts, captures, last = { "^[ \\t]{0,16}?" }, {}, neighbour(items, #items + 1, -1)
  for i, item in ipairs(items) do
    if item.shape == "mark" then
      parts[i + 1] = item.regex
    elseif type(item) == "table" then
      local padding = item.width and (" {0,%d}"):format(item.width) or ""
      parts[i + 1] = ("%s(?<c%d>%s)%s"):format(padding, i, shape_regex(items, i), i < #items and padding or "")
      captures["c" .. i] = capture_of(item)
      captures["c" .. i].name = item.name or "_time"
    elseif i == #items - 1 and last.shape == "message" and item:find " $" then
      -- The space before an empty message is easily lost.
      parts[i + 1] = shape.literal(item:sub(1, -2)) .. [[(?: |(?=\n|\z))]]
    else
      parts[i + 1] = shape.literal(item)
    end
  end
  if last.shape ~= "message" then
    parts[#parts + 1] = [[ {0,64}+(?<trace>\n.*)?\z]]
    captures.trace = { name = "message", append = true }
  else
    parts[#parts + 1] = [[\z]]
  end
  return { regex = table.concat(parts), captures = captures }
end

---@param items table
---@return runnel.log4j.Conversion? time
local function find_time(items)
  local found, conversions = nil, 0
  for _, item in ipairs(items) do
    conversions = conversions + (type(item) == "table" and item.shape ~= "mark" and 1 or 0)
    if item.shape == "time" and found then
      item.name = "time"
    end
    found = found or item.shape == "time" and item or nil
  end
  if conversions == 0 then
    error('the pattern has no conversions; copy it from the log4j configuration, as in "%d %p %c: %m%n"', 0)
  end
  return found
end

return step.declare {
  name = "parse.log4j",
  help = "Reads events written by a log4j or Logback pattern. A stack trace stays in `message`.",
  options = common.with_time_options {
    {
      name = "pattern",
      type = "string",
      required = true,
      help = 'the conversion pattern, such as "%d{ISO8601} %p [%t] %c: %m%n"',
    },
    common.field,
  },
  build = function(options)
    local items = read_pattern(options.pattern)
    local time, attempts = find_time(items), {}
    attempts[1] = dissector(items)
    attempts[#attempts + 1] = expression(items)
    if time and time.zone and not options.zone then
      -- Java's "GMT+8" is the offset +08.
      local sign, hours, minutes = time.zone:match "^GMT([+-])(%d%d?):?(%d*)$"
      options.zone = sign and ("%s%02d%s"):format(sign, tonumber(hours), minutes) or time.zone
    end
    return step.native("match", {
      name = "parse.log4j",
      field = options.field,
      mismatch = "the text does not fit the pattern " .. options.pattern,
      attempts = attempts,
      time = time and common.time_settings("parse.log4j", options, { time.format }),
    })
  end,
}
