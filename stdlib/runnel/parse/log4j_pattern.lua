---Reads a log4j or Logback conversion pattern into a list of literal strings and conversions.
local shape = require "runnel.parse.shape"
local time = require "runnel.time"

---@class runnel.log4j.Conversion
---@field shape "time"|"word"|"number"|"text"|"message"|"trace"|"mark"  a word holds no spaces, and text no newline
---@field name? string  the field; none for a time
---@field absent? string  what is printed when there is no value
---@field width? integer  spaces fill it out to this many characters
---@field format? string  of a time, in % directives
---@field zone? string  of a time
---@field keyed? boolean  its argument names the field
---@field trim? boolean
---@field regex? string  of a mark: colour codes, a group's padding, or one end of an optional part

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
  ["sn sequenceNumber lsn"] = { shape = "number", name = "sequence" },
  ["x NDC"] = { shape = "text", name = "ndc", absent = "" },
  ["X mdc MDC"] = { shape = "text", name = "mdc", absent = "", keyed = true },
  ["K map MAP"] = { shape = "text", name = "map", absent = "", keyed = true },
  ["property properties"] = { shape = "text", name = "properties", absent = "", keyed = true },
  ["kvp maskedKvp"] = { shape = "text", name = "pairs", absent = "" },
  ["cn contextName"] = { shape = "word", name = "context" },
  ["u uuid"] = { shape = "word", name = "uuid" },
  ["N nano"] = { shape = "number", name = "nanos" },
  micros = { shape = "number", name = "micros" },
  fqcn = { shape = "word", name = "logger_class" },
  endOfBatch = { shape = "word", name = "end_of_batch" },
  ["marker markerSimpleName"] = { shape = "text", name = "marker", absent = "" },
  ["m msg message"] = { shape = "message", name = "message" },
  ["ex exception throwable xEx xException xThrowable rEx rException rThrowable wEx"] = { shape = "trace" },
  ["rootException nopex nopexception wex caller"] = { shape = "trace" },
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
  STRICT = "%+",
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

---Conversions that hold a pattern of their own, in braces for log4j 2 or parentheses for Logback.
local WRAPPERS = {}
for words, kind in pairs {
  ["highlight style clr black red green yellow blue magenta cyan white gray"] = "colour",
  ["boldRed boldGreen boldYellow boldBlue boldMagenta boldCyan boldWhite"] = "colour",
  ["notEmpty varsNotEmpty variablesNotEmpty"] = "optional",
  ["enc encode equals equalsIgnoreCase maxLen maxLength replace"] = "rewrite",
  prefix = "prefix",
} do
  for word in words:gmatch "%S+" do
    WRAPPERS[word] = kind
  end
end

local COLOUR_CODES = [[(?:\e\[[\d;]{0,32}m){0,4}]]
local ESCAPES = { t = "\t", n = "\n", r = "", f = "\f", _ = "", ["\\"] = "\\", ["("] = "(", [")"] = ")", ["%"] = "%" }

---@class runnel.log4j.Reader
---@field pattern string
---@field at integer
---@field items (runnel.log4j.Conversion|string)[]
---@field prefixed? boolean  inside %prefix, which writes "name=" before each value

---@param reader runnel.log4j.Reader
---@param word string
---@return string[]
local function read_arguments(reader, word)
  local arguments = {}
  while reader.pattern:find("^{", reader.at) do
    local braced = reader.pattern:match("^%b{}", reader.at)
      or error(('the "{" after "%%%s" is not closed'):format(word), 0)
    arguments[#arguments + 1], reader.at = braced:sub(2, -2), reader.at + #braced
  end
  return arguments
end

---@param text string  the argument of %d; Logback puts the zone after a comma
---@return string format
---@return string? zone
local function split_date_argument(text)
  local format, zone = text:match '^%s*(".*")%s*,%s*([^,%s]+)'
  if not format then
    format, zone = text:match "^(.-)%s*,%s*(%u[%w_+:/-]+)%s*$"
    zone = zone and (zone:find "/" or zone:find "^UTC" or zone:find "^GMT" or time.zone_name(zone)) and zone
  end
  return zone and format or text, zone or nil
end

---@param reader runnel.log4j.Reader
---@param word string
---@param width? integer
local function add_conversion(reader, word, width)
  local known, items = CONVERSIONS[word], reader.items
  if type(known) == "string" then
    return shape.add_literal(items, known)
  end
  local arguments = read_arguments(reader, word)
  local conversion = { shape = known.shape, name = known.name, absent = known.absent, width = width }
  local key = known.keyed and arguments[1] and (arguments[1]:match "^(.-):%-" or arguments[1]:match "^[^:,]+$")
  conversion.name = key or known.name
  if reader.prefixed then
    shape.add_literal(items, (key or known.name or "date") .. "=")
  end
  if known.shape == "time" then
    local format, zone = split_date_argument(arguments[1] or "")
    conversion.format, conversion.zone = date_format(format == "" and "DEFAULT" or format), arguments[2] or zone
    if shape.join_time(items, conversion.format) then
      return
    end
  end
  items[#items + 1] = known.shape ~= "trace" and conversion or nil
end

local read_sequence

---@param reader runnel.log4j.Reader
---@param word string  "" for Logback's plain group
---@param width? integer
local function add_group(reader, word, width)
  local kind, items = WRAPPERS[word], reader.items
  local padding = width and (" {0,%d}"):format(width) or ""
  local colour = kind == "colour" and COLOUR_CODES or ""
  local function mark(regex)
    items[#items + 1] = regex ~= "" and { shape = "mark", regex = regex } or nil
  end
  mark(padding .. colour .. (kind == "optional" and "(?:" or ""))
  local first = #items + 1
  if reader.pattern:find("^%(", reader.at) then
    local outer = reader.prefixed
    reader.at, reader.prefixed = reader.at + 1, outer or kind == "prefix"
    read_sequence(reader, word)
    reader.prefixed = outer
    read_arguments(reader, word)
  else
    read_sequence { pattern = read_arguments(reader, word)[1], at = 1, items = items }
  end
  for i = first, kind == "rewrite" and #items or 0 do
    -- What was a word or a number may have been replaced by anything.
    if items[i].shape == "word" or items[i].shape == "number" then
      items[i].shape, items[i].absent = "text", ""
    end
  end
  mark((kind == "optional" and ")?" or "") .. colour .. padding)
end

---Reads the conversion whose percent sign has just been passed.
---@param reader runnel.log4j.Reader
local function read_conversion(reader)
  local pattern = reader.pattern
  local width, word_at, letters = pattern:match("^%-?(%d*)%.?%-?%d*()(%a*)", reader.at)
  local opens = pattern:match("^[{(]", word_at + #letters)
  if (opens and WRAPPERS[letters]) or (letters == "" and opens == "(") then
    reader.at = word_at + #letters
    return add_group(reader, letters, tonumber(width))
  end
  -- Text may follow a conversion directly, as in "%rms", but "%custom{x}" is not "%c".
  local word = letters
  while word ~= "" and not CONVERSIONS[word] do
    word = word:sub(1, -2)
  end
  if word == "" or (word ~= letters and opens) then
    error(('the pattern has "%%%s", which is not a conversion that can be read; use parse.regex'):format(letters), 0)
  end
  reader.at = word_at + #word
  add_conversion(reader, word, tonumber(width))
end

---@param reader runnel.log4j.Reader
---@param group? string  the word before the "(" whose ")" ends the sequence
function read_sequence(reader, group)
  local pattern = reader.pattern
  while reader.at <= #pattern do
    local char, following = pattern:sub(reader.at, reader.at), pattern:sub(reader.at + 1, reader.at + 1)
    local escaped = char == "\\" and ESCAPES[following] or char == "%" and following == "%" and "%"
    local lookup = pattern:match("^%$+%b{}", reader.at)
    reader.at = reader.at + (escaped and 2 or lookup and #lookup or 1)
    if lookup then
      -- The configuration supplies its value, so it may be any text. It is kept under the variable's name.
      local name = lookup:match "{(.-):%-" or lookup:match "{(.*)}"
      reader.items[#reader.items + 1] = { shape = "text", name = name:match "[^:]*$", absent = "", trim = true }
    elseif char == ")" and group then
      return
    elseif char == "%" and not escaped then
      read_conversion(reader)
    else
      shape.add_literal(reader.items, escaped or char)
    end
  end
  if group then
    error(('the "(" after "%%%s" is not closed'):format(group), 0)
  end
end

---A variable whose default is itself a pattern, as in Spring Boot's ${LOG_LEVEL_PATTERN:-%5p}, stands for that.
---@param pattern string
---@return string
local function apply_defaults(pattern)
  return (pattern:gsub("%$(%b{})", function(braced)
    local name, default = braced:match "^{([%w_.]+):%-(.*)}$"
    return name and (default:find "%%" or name:find "PATTERN$") and apply_defaults(default) or nil
  end))
end

---The pattern's last newline is left out, and so are its stack traces, which belong to the message.
---@param pattern string
---@return (runnel.log4j.Conversion|string)[] items  no two strings are neighbours
return function(pattern)
  local items = {}
  read_sequence { pattern = apply_defaults(pattern), at = 1, items = items }
  local last = #items
  while last > 1 and items[last].shape == "mark" do
    last = last - 1
  end
  shape.trim_literal(items, last)
  return items
end
