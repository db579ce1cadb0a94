---Reads a log4j or Logback conversion pattern into a list of literal strings and conversions.
local time = require "runnel.time"

---@class runnel.log4j.Conversion
---@field shape "time"|"word"|"number"|"text"|"message"|"trace"  a word holds no spaces, and text no newline
---@field name? string  the field; none for a time
---@field absent? string  what is printed when there is no value
---@field width? integer  spaces fill it out to this many characters
---@field format? string  of a time, in % directives
---@field zone? string  of a time

---@type table<string, runnel.log4j.Conversion|string>
local CONVERSIONS = {}
for words, conversion in pairs {
  ["d date"] = { shape = "time" },
  ["p le level"] = { shape = "word", name = "level" },
  ["t tn thread threadName"] = { shape = "text", name = "thread", absent = "" },
  ["T tid threadId"] = { shape = "number", name = "thread_id" },
  ["tp threadPriority"] = { shape = "number", name = "thread_priority" },
  ["c lo logger"] = { shape = "word", name = "logger" },
  ["C class"] = { shape = "word", name = "class", absent = "?" },
  ["M method"] = { shape = "word", name = "method", absent = "?" },
  ["F file"] = { shape = "word", name = "file", absent = "?" },
  ["L line"] = { shape = "number", name = "line", absent = "?" },
  ["l location"] = { shape = "text", name = "location", absent = "?" },
  ["r relative"] = { shape = "number", name = "elapsed" },
  ["pid processId"] = { shape = "number", name = "pid" },
  ["sn sequenceNumber"] = { shape = "number", name = "sequence" },
  ["x NDC"] = { shape = "text", name = "ndc", absent = "" },
  ["X mdc MDC"] = { shape = "text", name = "mdc", absent = "" },
  ["marker markerSimpleName"] = { shape = "text", name = "marker", absent = "" },
  ["m msg message"] = { shape = "message", name = "message" },
  ["ex exception throwable xEx xException xThrowable rEx rException rThrowable wEx"] = { shape = "trace" },
  n = "\n",
} do
  for word in words:gmatch "%S+" do
    CONVERSIONS[word] = conversion
  end
end

---log4j 1 puts a space in ISO8601 and log4j 2 a "T"; "%+" reads both.
local DATE_FORMATS = {
  ABSOLUTE = "%H:%M:%S,%f",
  COMPACT = "%Y%m%d%H%M%S%f",
  DATE = "%d %b %Y %H:%M:%S,%f",
  DEFAULT = "%+",
  ISO8601 = "%+",
  ISO8601_BASIC = "%Y%m%dT%H%M%S,%f",
  UNIX = "%s",
  UNIX_MILLIS = "%3s",
}

---@param format string
---@return string directives
local function date_format(format)
  format = format:match '^"(.*)"$' or format
  local family = format:match "^ISO8601_BASIC" or format:match "^(%u[%u%d]+)_[%u_]+$"
  return DATE_FORMATS[format] or DATE_FORMATS[family] or time.directives(format)
end

---Reads the conversion whose percent sign is just before `at`.
---@param pattern string
---@param at integer
---@return runnel.log4j.Conversion|string
---@return integer at  the position after it
local function read_conversion(pattern, at)
  local width, word_at, letters = pattern:match("^%-?(%d*)%.?%-?%d*()(%a*)", at)
  -- Text may follow a conversion directly, as in "%rms", but "%highlight" is not "%h".
  local word = letters
  while word ~= "" and not CONVERSIONS[word] do
    word = word:sub(1, -2)
  end
  at = word_at + #word
  if word == "" or (word ~= letters and pattern:find("^[{(]", word_at + #letters)) then
    error(('the pattern has "%%%s", which is not a conversion that can be read; use parse.regex'):format(letters), 0)
  end
  local known = CONVERSIONS[word]
  if type(known) == "string" then
    return known, at
  end

  local arguments = {}
  while pattern:sub(at, at) == "{" do
    local braced = pattern:match("^%b{}", at) or error(('the "{" after "%%%s" is not closed'):format(word), 0)
    arguments[#arguments + 1], at = braced:sub(2, -2), at + #braced
  end
  local conversion = { shape = known.shape, name = known.name, absent = known.absent, width = tonumber(width) }
  if known.shape == "time" then
    conversion.format, conversion.zone = date_format(arguments[1] or "DEFAULT"), arguments[2]
  elseif known.name == "mdc" and arguments[1] then
    conversion.name = arguments[1]:match "^[^:,]+$" or arguments[1]:match "^(.-):%-" or "mdc"
  end
  return conversion, at
end

---Joins a time to one just before it, as in "%d{yyyy-MM-dd} %d{HH:mm:ss}".
---@param items (runnel.log4j.Conversion|string)[]
---@param conversion runnel.log4j.Conversion
---@return boolean joined
local function join_time(items, conversion)
  local between = type(items[#items]) == "string" and items[#items] or nil
  local earlier = items[#items - (between and 1 or 0)]
  if not (earlier and earlier.shape == "time" and conversion.shape == "time") then
    return false
  end
  between = between and table.remove(items) or ""
  earlier.format = earlier.format .. between:gsub("%%", "%%%%") .. conversion.format
  return true
end

---The pattern's last newline is left out, and so are its stack traces, which belong to the message.
---@param pattern string
---@return (runnel.log4j.Conversion|string)[] items  no two strings are neighbours
return function(pattern)
  local items, at = {}, 1
  while at <= #pattern do
    local item
    if pattern:sub(at, at + 1) == "%%" then
      item, at = "%", at + 2
    elseif pattern:sub(at, at) == "%" then
      item, at = read_conversion(pattern, at + 1)
    else
      item, at = pattern:match("^([^%%]+)()", at)
    end
    if type(item) == "string" and type(items[#items]) == "string" then
      items[#items] = items[#items] .. item
    elseif type(item) == "string" or not (item.shape == "trace" or join_time(items, item)) then
      items[#items + 1] = item
    end
  end
  if type(items[#items]) == "string" then
    local ending = table.remove(items):gsub("%s+$", "")
    items[#items + 1] = ending ~= "" and ending or nil
  end
  return items
end
