---Compiles an access log's format twice: to a dissector for the ordinary line, and to a regular expression for one with
---escapes, lists or damage. Neither goes back over a value, so the time is linear.
local common = require "runnel.parse.common"
local shape = require "runnel.parse.shape"
local step = require "runnel.step"

local access = {}

---@class runnel.access.Value
---@field shape "text"|"integer"|"float"|"time"|"request"|"client"|"user"|"list"|"path"|"query"|"mark"
---@field name? string  the field; none for the event's time, or a value that is not kept
---@field format? string  of a time, in % directives

---@alias runnel.access.Format any[]  values and literal strings, of which no two are neighbours

access.TIME = "%d/%b/%Y:%H:%M:%S %z"

local HEADERS = {
  referer = { shape = "text", name = "referer" },
  user_agent = { shape = "text", name = "agent" },
  x_forwarded_for = { shape = "list", name = "forwarded_for" },
}

---@param name string
---@return string
function access.field_name(name)
  return (name:lower():gsub("[^%w]", "_"))
end

---@param name string  of a request header
---@return runnel.access.Value
function access.header(name)
  name = access.field_name(name)
  return HEADERS[name] or { shape = "text", name = "http_" .. name }
end

---Adds a copy of the value. The first time is the event's; a name that is taken gets a number.
---@param items runnel.access.Format
---@param value runnel.access.Value
function access.add(items, value)
  local taken = {}
  for _, item in ipairs(items) do
    taken[item.name or item.shape or ""] = true
    if item.shape == "request" then
      taken.method, taken.path, taken.protocol = true, true, true
    end
  end
  local first = value.name or value.shape == "time" and taken.time and "time" or nil
  local name, number = first, 1
  while name and taken[name] do
    number = number + 1
    name = first .. "_" .. number
  end
  items[#items + 1] = { shape = value.shape, name = name, format = value.format }
end

---@param value runnel.access.Value
---@return table capture
local function capture_of(value)
  if value.shape == "time" then
    return { name = value.name, type = value.name and "string" or "time" }
  elseif value.shape == "integer" or value.shape == "float" then
    return { name = value.name, type = value.shape, absent = "-" }
  end
  return { name = value.name, type = value.name and "string" or "skip", absent = value.shape == "query" and "" or "-" }
end

local QUOTE_OR_ESCAPE = '"\\'

---@param items runnel.access.Format
---@return table? attempt  nil if two values touch
local function dissector(items)
  local dissect = {}
  local function add(...)
    for _, each in ipairs { ... } do
      dissect[#dissect + 1] = each
    end
  end
  for i, item in ipairs(items) do
    local after = items[i + 1] or " "
    if type(item) == "string" then
      add(item)
    elseif type(after) == "table" then
      return nil
    elseif item.shape == "request" then
      add({ name = "method", without = QUOTE_OR_ESCAPE }, " ", { name = "path", without = QUOTE_OR_ESCAPE }, " ")
      add { name = "protocol", starts = "HTTP/", at_least = #"HTTP/1.1", without = " \\" }
    else
      local capture = capture_of(item)
      if item.shape == "time" then
        capture.at_least = item.format == access.TIME and #"01/Jan/2000:00:00:00 +0000"
          or select(2, shape.time(item.format))
      elseif capture.type == "string" or capture.type == "skip" then
        capture.empty = not after:find "^ "
        capture.without = item.shape == "client" and ", " or item.shape == "list" and after:find "^ " and ", "
          or after:find "^ " and " \\" or after:find '^"' and QUOTE_OR_ESCAPE or "\n\\"
      else
        capture.without = " "
      end
      capture.at_least = item.name == "status" and 3 or capture.at_least
      add(capture)
    end
  end
  return { dissect = dissect }
end

local FIRST_CHARACTER = { path = "/", query = "?", mark = "?" }
local FIXED = { integer = [[-?\d++|-|]], float = [[\d++(?:\.\d++)?+|-|]], mark = [[\??+]] }

---What one character of a value may be, which depends on what follows it.
---@param items runnel.access.Format
---@param i integer
---@param spaces? boolean  whether it may be a space even where one ends the value
---@return string regex
local function character(items, i, spaces)
  local after, stops = items[i + 1], ""
  while type(after) == "table" do
    stops = stops .. (FIRST_CHARACTER[after.shape] or "")
    if stops == "" then
      error(("nothing separates %s from the value after it in the format"):format(items[i].name or items[i].shape), 0)
    end
    i = i + 1
    after = items[i + 1]
  end
  local first = (after or "\n"):sub(1, 1)
  if first:find "[%w\128-\255]" then
    return ([[(?:(?!%s)[^\\\n%s]|\\.)]]):format(shape.literal(after), stops)
  end
  return ([[(?:[^\\\n%s%s]|\\.)]]):format(stops, spaces and first == " " and '"' or shape.literal(first))
end

---@param char string  as `character` gives it
---@return string regex  any number of them, in runs
local function run_of(char)
  return (char:gsub("%]|\\\\%.%)$", "]++|\\\\.)", char:find "^%(%?:%[" and 1 or 0)) .. "*+"
end

---A request line that is not a method, a path and perhaps a protocol is kept whole, as it was logged.
---@param char string
---@param ending string  what must follow
---@return string regex
local function request_regex(char, ending)
  return ([[(?:(?<method>[^ "\\]++) (?<path>%s+?) (?<protocol>HTTP/[\d.]*+)(?=%s)]]):format(char, ending)
    .. ([[|(?<method>[A-Z]++) (?<path>/[^ "\\]*+)(?=%s)|(?<request>%s))]]):format(ending, run_of(char))
end

---@param items runnel.access.Format
---@param i integer
---@param captures table  gets the value's
---@return string regex
local function value_regex(items, i, captures)
  local item, after, group = items[i], items[i + 1], "c" .. i
  local ending = type(after) == "string" and shape.literal(after) or ""
  if item.shape == "request" then
    captures.path, captures.request = { unescape = true }, { absent = "-" }
    return "(?>" .. request_regex(character(items, i, true), ending:match '^\\"' or ending) .. ")"
  end
  captures[group] = capture_of(item)
  captures[group].name = item.name or "_time"
  local regex = item.shape == "time" and shape.time(item.format) or FIXED[item.shape]
  if regex then
    -- Only quotes may hold an empty number.
    return ("(?<%s>%s)"):format(group, ending:find '^\\"' and regex or (regex:gsub("|$", "")))
  end
  captures[group].unescape = true
  regex = run_of(character(items, i))
  if item.shape == "client" then
    -- Behind a proxy, the X-Forwarded-For list often stands in for the client.
    captures.forwarded_for = {}
    return ([[(?=(?<forwarded_for>[^\s,"]++(?:, ?[^\s,"]++)++)|)(?<%s>(?(<forwarded_for>)[^,]++|%s))]]):format(
      group, regex) .. [[(?(<forwarded_for>)(?:, ?[^\s,"]++)++)]]
  elseif item.shape == "list" and ending:find "^ " then
    regex = ([[%s(?:(?:(?<=,) | : )%s)*+]]):format(regex, regex)
  elseif item.shape == "user" and ending:find "^ \\%[" then
    -- A name may hold spaces, but a "-" beside one shows that the line has a column too many.
    regex = [[""|-(?= \[)|(?!- )(?:[^"\\\[\n]|\\.)+?(?<! -)(?= \[)]]
  end
  return ("(?>(?<%s>%s))"):format(group, regex)
end

---@param items runnel.access.Format
---@return table attempt
local function expression(items)
  local parts, captures = { [[(?J)^\s*+]] }, {}
  for i, item in ipairs(items) do
    parts[i + 1] = type(item) == "string" and shape.literal(item) or value_regex(items, i, captures)
  end
  if items[#items] == '"' and items[#items - 1].name == "agent" then
    -- Servers and relays cut long lines short, which costs the agent its closing quote.
    parts[#parts] = [[(?:"|\\?\z)]]
  end
  return { regex = table.concat(parts) .. [[\s*+\z]], captures = captures }
end

---@param name string  the parser's
---@param options table  its checked options
---@param read_format fun(text: string): runnel.access.Format
---@param named string[]?  the formats to try in order, unless `options.format` is one itself
---@param default string  what messages call the formats that are tried without that option
---@return runnel.Step
function access.parser(name, options, read_format, named, default)
  local formats = {}
  for i, text in ipairs(named or { options.format }) do
    formats[i] = read_format(text)
  end
  local shown = named and ("the %s format"):format(options.format or default) or "the format " .. options.format
  local mismatch = "the text is not an access log line in " .. shown
  local attempts, time = {}, nil
  for _, items in ipairs(formats) do
    shape.trim_literal(items, #items)
    attempts[#attempts + 1] = dissector(items)
    for _, item in ipairs(items) do
      time = time or item.shape == "time" and item.format or nil
    end
  end
  for _, items in ipairs(formats) do
    attempts[#attempts + 1] = expression(items)
  end
  local states_zone = time and time:find "%%%d?[zs+E]"
  return step.native("match", {
    name = name,
    field = options.field,
    mismatch = mismatch,
    attempts = attempts,
    time = states_zone and { formats = { time } } or time and common.time_settings(name, options, { time }),
  })
end

return access
