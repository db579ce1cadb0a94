---Times for scripts, as milliseconds since the epoch, like `e._time`.
local C = require "runnel.ffi"
local ffi = require "ffi"
local value = require "runnel.value"

local time = {}

local NAMED = {
  iso8601 = "%+",
  rfc3339 = "%+",
  epoch = "%E",
  epoch_s = "%s",
  epoch_ms = "%3s",
  epoch_us = "%6s",
  epoch_ns = "%9s",
}

---Java's pattern letters. The directive for a run of N is item N, or else the last.
local JAVA = {
  y = { "%Y", "%y", "%Y" },
  M = { "%n", "%m", "%b", "%B" },
  d = { "%e", "%d" },
  D = { "%j" },
  E = { "%a", "%a", "%a", "%A" },
  a = { "%p" },
  H = { "%k", "%H" },
  h = { "%l", "%I" },
  m = { "%M" },
  s = { "%S" },
  S = { "%1f", "%2f", "%3f", "%4f", "%5f", "%6f", "%7f", "%8f", "%9f" },
  z = { "%Z" },
  Z = { "%z", "%z", "%z", "%z", "%:z" },
  X = { "%z", "%z", "%:z" },
}
JAVA.u, JAVA.Y, JAVA.L, JAVA.n, JAVA.x = JAVA.y, JAVA.y, JAVA.M, JAVA.S, JAVA.X

---@param pattern string
---@return string
local function translate_java(pattern)
  local parts, at, quoted = {}, 1, false
  while at <= #pattern do
    local char, length = pattern:sub(at, at), 1
    if pattern:sub(at, at + 1) == "''" then
      parts[#parts + 1], length = "'", 2
    elseif char == "'" then
      quoted = not quoted
    elseif quoted or not char:find "%a" then
      parts[#parts + 1] = char
    elseif JAVA[char] then
      length = #pattern:match(char .. "+", at)
      parts[#parts + 1] = JAVA[char][math.min(length, #JAVA[char])]
    else
      local advice = "put letters that stand for themselves in single quotes, as in yyyy-MM-dd'T'HH:mm:ss"
      error(('the time format "%s" has no meaning for "%s"; %s'):format(pattern, char, advice), 0)
    end
    at = at + length
  end
  if quoted then
    error(('the time format "%s" has a quote that is not closed'):format(pattern), 0)
  end
  local directives = table.concat(parts)
  if directives:find "%%j" and directives:find "%%[nmbB]" then
    error(('in the time format "%s", D is the day of the year; write dd for the day of the month'):format(pattern), 0)
  end
  return directives
end

---Spells a format with % directives, which is how the primitives of `runnel.step` take it.
---@param format string  % directives, a Java pattern such as "yyyy-MM-dd HH:mm:ss", or a name such as "iso8601"
---@return string
function time.directives(format)
  return format:find("%", 1, true) and format or NAMED[format:lower()] or translate_java(format)
end

---The zone's own name, which for "local" tells what the machine is set to.
---@param zone string
---@return string? name  nil if there is no such zone
function time.zone_name(zone)
  local found = C.zone_find(zone)
  return found ~= nil and ffi.string(C.zone_name(found)) or nil
end

---@return number ms
function time.now()
  return C.time_now_ms()
end

local MOST_LAYOUTS = 256
local layouts, layout_count = {}, 0

---@param format string  "" for the default
---@param zone string
---@return ffi.cdata*
local function new_layout(format, zone)
  local formats = format ~= "" and { time.directives(format) } or nil
  return value.with({ formats = formats, zone = zone }, function(options)
    return ffi.gc(value.checked(C.time_layout_new, options), C.time_layout_free)
  end)
end

---@param caller string
---@param format string
---@param zone string
---@return ffi.cdata*
local function layout_for(caller, format, zone)
  local layout = layouts[zone] and layouts[zone][format]
  if layout then
    return layout
  elseif type(format) ~= "string" or type(zone) ~= "string" then
    error(caller .. ": the format and the zone must be strings", 3)
  end
  local made, result = pcall(new_layout, format, zone)
  if not made then
    error(("%s: %s"):format(caller, result), 3)
  end
  if layout_count == MOST_LAYOUTS then
    layouts, layout_count = {}, 0
  end
  layouts[zone] = layouts[zone] or {}
  layouts[zone][format], layout_count = result, layout_count + 1
  return result
end

---@param text string|number
---@param format? string  ISO 8601 or an epoch number, by default
---@param zone? string  for text that has none; the machine's by default
---@return number? ms  with a fraction if the text is finer than that
---@return string? err
function time.parse(text, format, zone)
  if type(text) == "number" then
    text = ("%.17g"):format(text)
  elseif type(text) ~= "string" then
    error("time.parse: the text must be a string, not " .. type(text), 2)
  end
  local ms = C.time_parse_ms(layout_for("time.parse", format or "", zone or "local"), text, #text)
  if ms ~= ms then
    return nil, ('"%s" is not a time in the expected format'):format(text:sub(1, 60))
  end
  return ms
end

local LAST_MS = 2 ^ 63 / 1e6
local room = 128
local written = ffi.new("char[?]", room)

---@param ms number
---@param format? string  RFC 3339 by default
---@param zone? string  UTC by default
---@return string
function time.format(ms, format, zone)
  if type(ms) ~= "number" or ms ~= ms or math.abs(ms) > LAST_MS then
    error("time.format: the time must be milliseconds since the epoch, not " .. tostring(ms), 2)
  end
  local layout = layout_for("time.format", format or "", zone or "UTC")
  local length = C.time_format_ms(layout, ms, written, room)
  if length > room then
    written, room = ffi.new("char[?]", length), length
    C.time_format_ms(layout, ms, written, room)
  end
  return ffi.string(written, length)
end

return time
