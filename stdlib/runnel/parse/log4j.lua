---Compiles a log4j pattern twice: to a dissector for the ordinary event, and to a regular expression for one whose
---values hold the pattern's own punctuation.
local common = require "runnel.parse.common"
local read_pattern = require "runnel.parse.log4j_pattern"
local step = require "runnel.step"

---For each time directive: what it matches, and the fewest bytes that it takes.
local DIRECTIVES = {}
for letters, shape in pairs {
  Y = { [[\d{4}]], 4 },
  ymdHIMS = { [[\d\d]], 2 },
  nekl = { [[ ?\d\d?]], 1 },
  j = { [[\d{1,3}]], 1 },
  fsE = { [[\d+]], 1 },
  aAbB = { [[[^\s\d]+?]], 2 },
  p = { "[AaPp][Mm]", 2 },
  zZ = { [[(?:[A-Za-z]*[+-]\d\d?(?::?\d\d)?|[A-Za-z]+)]], 1 },
  ["+"] = { [[\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d(?::?\d\d)?)??]], #"2000-01-01 00:00:00" },
} do
  for letter in letters:gmatch "." do
    DIRECTIVES[letter] = shape
  end
end

---@param text string
---@return string
local function quote(text)
  return (text:gsub("%p", "\\%0"))
end

---@param format string
---@return string regex
---@return integer fewest_bytes
local function time_shape(format)
  local parts, fewest, at = {}, 0, 1
  while at <= #format do
    local letter, after = format:match("^%%[%d:]?([%a+])()", at)
    local char = format:sub(at, at)
    local shape = letter and (DIRECTIVES[letter] or { ".+?", 1 }) or { char:find "[.,]" and "[.,]" or quote(char), 1 }
    parts[#parts + 1], fewest, at = shape[1], fewest + shape[2], after or at + (char == "%" and 2 or 1)
  end
  return table.concat(parts), fewest
end

---In "%t:%C" the thread may hold colons, so the class must not: that is what says where the thread ends. Likewise
---in "%C.%M", a method holds no dot.
---@param items table
---@param i integer
---@return string  the character that word i may not hold, besides a space
local function barred_from_word(items, i)
  if items[i].name == "method" and items[i - 1] == "." then
    return "."
  end
  local follows_text = type(items[i - 1]) == "string" and items[i - 2] and items[i - 2].shape == "text"
  return follows_text and items[i - 1]:match "[^%w%s._$\128-\255]$" or "\n"
end

---@param item runnel.log4j.Conversion
---@return table capture
local function capture_of(item)
  return {
    name = item.name,
    type = item.shape == "time" and "time" or item.shape == "number" and "integer" or "string",
    absent = item.absent,
    trim = item.width ~= nil and item.shape ~= "word" and item.shape ~= "number",
  }
end

---@param items table
---@return table? attempt  nil if two conversions touch
local function dissector(items)
  local dissect = {}
  for i, item in ipairs(items) do
    local capture = type(item) == "table" and capture_of(item)
    if capture and type(items[i + 1]) == "table" then
      return nil
    elseif item.shape == "time" then
      capture.at_least = select(2, time_shape(item.format))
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
    return (time_shape(item.format))
  elseif item.shape == "word" then
    local touches = type(items[i + 1]) == "table"
    return ("[^\\s%s]+%s"):format(quote(barred_from_word(items, i)), touches and "" or "?")
  elseif item.shape == "number" then
    return item.absent and [[\d+|\?]] or [[\d+]]
  elseif item.shape == "message" then
    return i == #items and ".*" or ".*?"
  end
  return [[[^\n]*?]]
end

---@param items table
---@return table attempt
local function expression(items)
  local parts, captures, last = { "^" }, {}, items[#items]
  for i, item in ipairs(items) do
    if type(item) == "table" then
      local padding = item.width and " *" or ""
      parts[i + 1] = ("%s(?<c%d>%s)%s"):format(padding, i, shape_regex(items, i), i < #items and padding or "")
      captures["c" .. i] = capture_of(item)
      captures["c" .. i].name = item.name or "_time"
    elseif i == #items - 1 and last.shape == "message" and item:find " $" then
      -- The space before an empty message is easily lost.
      parts[i + 1] = quote(item:sub(1, -2)) .. [[(?: |(?=\n|\z))]]
    else
      parts[i + 1] = quote(item)
    end
  end
  if last.shape ~= "message" then
    parts[#parts + 1] = [[ *(?<trace>\n.*)?\z]]
    captures.trace = { name = "message", append = true }
  end
  return { regex = table.concat(parts), captures = captures }
end

---@param items table
---@return runnel.log4j.Conversion? time
local function find_time(items)
  local found, conversions = nil, 0
  for _, item in ipairs(items) do
    conversions = conversions + (type(item) == "table" and 1 or 0)
    if item.shape == "time" and found then
      error("the pattern has two separate %d conversions; use parse.regex", 0)
    end
    found = item.shape == "time" and item or found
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
