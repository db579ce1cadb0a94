---What the layouts share. A column lives in the event's field "layout.NAME", so that it cannot clash with
---a header; every other field is a header.
local time = require "runnel.time"

local record = {}

---@param column string
---@return string
function record.field(column)
  return "layout." .. column
end

---@param pattern string
---@return table<string, table> captures  that put each named group in its column
function record.captures(pattern)
  local captures = {}
  for name in pattern:gmatch "%?<(%a+)>" do
    captures[name] = { name = record.field(name) }
  end
  return captures
end

local HEADERS = '{"name":"headers","type":{"type":"map","values":"string"},"runnel.holds":"headers"}'

---@param name string
---@param kind string
---@param is_text? boolean  whether it holds the event's text
---@return string json
local function column(name, kind, is_text)
  local default = (kind == "int" or kind == "long") and "0" or '""'
  return ('{"name":"%s","type":"%s","default":%s,"runnel.field":"%s"%s}'):format(
    name, kind, default, record.field(name), is_text and ',"aliases":["_raw"]' or ""
  )
end

---@param body "string"|"bytes"
---@return string json
function record.event_schema(body)
  return ('{"type":"record","name":"Event","fields":[%s,%s]}'):format(HEADERS, column("body", body, true))
end

---@param name string
---@param columns string  those after `original`, each "name" for a string or else "name:type"
---@return string json
function record.schema(name, columns)
  local fields = { HEADERS, column("original", "string", true) }
  for each, kind in columns:gmatch "(%a+):?(%a*)" do
    fields[#fields + 1] = column(each, kind ~= "" and kind or "string")
  end
  return ('{"type":"record","name":"%s","namespace":"nl.info.flume","fields":[%s]}'):format(
    name, table.concat(fields, ",")
  )
end

---@type runnel.Option
record.datetime_zone = {
  name = "datetime_zone",
  type = "string",
  help = "the zone of the datetime column; the machine's by default",
}

---@param zone? string
---@return fun(e: runnel.Event) stamp  fills `timestamp` and `datetime` from the event's time
function record.stamper(zone)
  zone = zone or "local"
  if not time.zone_name(zone) then
    error(('there is no zone "%s"; write one such as "Europe/Amsterdam", "UTC" or "+08:00"'):format(zone), 0)
  end
  local TIMESTAMP, DATETIME = record.field "timestamp", record.field "datetime"
  local second, text
  return function(e)
    local ms = math.floor(e._time)
    if math.floor(ms / 1000) ~= second then
      second, text = math.floor(ms / 1000), time.format(ms, "%Y-%m-%d %H:%M:%S", zone)
    end
    e[TIMESTAMP], e[DATETIME] = ms, text
  end
end

return record
