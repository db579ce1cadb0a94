---Reads delimited lines by a format such as "field-0,shop,log,field-1,field-3:4|level:field-2".
local common = require "runnel.parse.common"
local step = require "runnel.step"
local trim = require("runnel.enrich.rules").trim

local SLOTS = { "timestamp", "source", "type", "host", "message" }
local EXAMPLE = '"field-0,shop,log,field-1,field-3:4|level:field-2"'

---@param text string
---@return string[]
local function items_of(text)
  local items = {}
  for item in (text .. ","):gmatch "([^,]*)," do
    items[#items + 1] = trim(item)
  end
  return items
end

---@param item string
---@return table? capture  nil for a literal
local function columns_of(item)
  local first, last = item:lower():match "^field%s*%-%s*(%d+)%s*:%s*(%d+)$"
  first = first or item:lower():match "^field%s*%-%s*(%d+)$"
  if not first and item:lower():find "^field%s*[^%a%s]*%s*%d" then
    error(('"%s" is not a column; write field-3, or field-3:5 for several'):format(item), 0)
  elseif last and tonumber(last) < tonumber(first) then
    error(('"%s" ends before it starts'):format(item), 0)
  end
  return first and { column = tonumber(first), last = last and tonumber(last) }
end

---@class runnel.field_format.Plan
---@field captures table[]
---@field literals table<string, string>  of the slots
---@field overrides table<string, string>  the literals of the extras
---@field defaults table<string, true>  the slots that hold their own keyword

---@param format string
---@return { name: string, item: string, extra: boolean? }[]
local function read_items(format)
  local slots, extras = format:match "^([^|]*)|?(.*)$"
  local items = items_of(slots)
  if #items ~= #SLOTS then
    error(("format needs five items before any |, for %s, but has %d; an example is %s"):format(
      table.concat(SLOTS, ", "), #items, EXAMPLE), 0)
  end
  local all = {}
  for i, item in ipairs(items) do
    if item == "" then
      error(('the item for %s is empty; write "%s" for its default'):format(SLOTS[i], SLOTS[i]), 0)
    end
    all[i] = { name = SLOTS[i], item = item }
  end
  for _, extra in ipairs(items_of(extras)) do
    local name, item = extra:match "^([^:]-)%s*:%s*(.+)$"
    if name and name ~= "" and not name:lower():find "^field%-%d+$" then
      all[#all + 1] = { name = name, item = item, extra = true }
    elseif extra ~= "" then
      error(('"%s" needs a name and a value, as in level:field-2'):format(extra), 0)
    end
  end
  return all
end

---@param format string
---@return runnel.field_format.Plan
local function read_format(format)
  local plan = { captures = {}, literals = {}, defaults = {}, overrides = {} }
  for _, each in ipairs(read_items(format)) do
    local capture = columns_of(each.item)
    if capture then
      capture.name, capture.optional, capture.trim = each.name, each.extra, true
      capture.type = each.name == "timestamp" and "time" or nil
      plan.captures[#plan.captures + 1] = capture
    elseif not each.extra and each.item:lower() == each.name then
      plan.defaults[each.name] = true
    elseif each.name == "timestamp" then
      error(('the time must be a column, or "timestamp" for the time of arrival, not "%s"'):format(each.item), 0)
    else
      plan[each.extra and "overrides" or "literals"][each.name] = each.item
    end
  end
  return plan
end

---@param delimiter string
---@return string
---@return boolean is_regex
local function read_delimiter(delimiter)
  if #delimiter == 1 or delimiter:find "^|+$" then
    return delimiter, false
  end
  local exact = delimiter == "\\t" and "\t" or delimiter:match "^\\(%p)$"
  return exact or delimiter, not exact and delimiter:find "[\\^$.|?*+()[{]" ~= nil
end

return step.declare {
  name = "parse.field_format",
  help = "Cuts the text into columns, and makes the time, source, type, host, message and further fields of them.",
  options = common.with_time_options {
    {
      name = "format",
      type = "string",
      required = true,
      help = "TIMESTAMP,SOURCE,TYPE,HOST,MESSAGE|name:field-N,... as in " .. EXAMPLE,
    },
    {
      name = "delimiter",
      type = "string",
      default = ",",
      help = "one character, which stands for itself, or a regular expression",
    },
    common.field,
    common.time_format "time_format",
  },
  build = function(options)
    local plan = read_format(options.format)
    local delimiter, is_regex = read_delimiter(options.delimiter)
    local reads_time = false
    for _, capture in ipairs(plan.captures) do
      reads_time = reads_time or capture.type == "time"
    end
    local steps = {}
    local function set(fields, only_absent)
      if next(fields) then
        steps[#steps + 1] = step.native("set", { fields = fields, only_absent = only_absent })
      end
    end
    set({ type = plan.defaults.type and "log", host = plan.defaults.host and step.hostname() }, true)
    set(plan.literals)
    steps[#steps + 1] = step.native("match", {
      name = "parse.field_format",
      field = options.field,
      attempts = {
        {
          split = delimiter,
          at_matches = is_regex,
          captures = plan.captures[1] and plan.captures or { { type = "skip" } },
          whole = plan.defaults.message and { name = "message" },
        },
      },
      fallbacks = plan.defaults.source and { source = "_file" },
      time = reads_time and common.time_settings("parse.field_format", options, options.time_format) or nil,
    })
    set(plan.overrides)
    return steps
  end,
}
