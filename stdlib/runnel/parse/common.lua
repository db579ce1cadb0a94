---Options that several parsers share.
local step = require "runnel.step"
local time = require "runnel.time"

local common = {}

---@type runnel.Option
common.field = { name = "field", type = "string", default = "_raw", help = "the field to read" }

---@type runnel.Option
common.types = {
  name = "types",
  type = "map",
  of = { type = "string", one_of = { "string", "integer", "float", "time", "skip" } },
  default = {},
  help = 'types by field name, such as { status = "integer" }; a "time" sets the event\'s time instead of a field',
}

---@param name string
---@return runnel.Option
function common.time_format(name)
  return {
    name = name,
    type = "list",
    of = { type = "string" },
    help = 'a time format such as "%d/%m/%Y %H:%M:%S", or several to try; ISO 8601 or an epoch number by default',
  }
end

---@type runnel.Option[]
local TIME_OPTIONS = {
  { name = "zone", type = "string", help = "the zone of times that state none; the machine's by default" },
  { name = "year", type = "integer", min = 1678, max = 2261, help = "the year of times that state none" },
  {
    name = "months",
    type = "list",
    of = { type = "list", of = { type = "string" } },
    help = "the twelve months in another language, each a name or a list of names",
  },
  {
    name = "abbreviations",
    type = "map",
    of = { type = "string" },
    help = 'what zone abbreviations mean, such as { CST = "Asia/Shanghai" }',
  },
}

---Adds the options of a parser that reads times.
---@param declared runnel.Option[]
---@return runnel.Option[]
function common.with_time_options(declared)
  for _, option in ipairs(TIME_OPTIONS) do
    declared[#declared + 1] = option
  end
  return declared
end

---The `time` option of a primitive. Also has start-up say which zone is in use.
---@param name string  the parser's
---@param options table  its checked options
---@param formats? string[]
---@return table
function common.time_settings(name, options, formats)
  local directives, zone = {}, options.zone or "local"
  for i, format in ipairs(formats or {}) do
    directives[i] = time.directives(format)
  end
  local shown = time.zone_name(zone)
  if shown then
    local whose = zone == "local" and ", the machine's zone" or ""
    step.note(("%s reads times that state no zone in %s%s"):format(name, shown, whose))
  end
  return {
    formats = directives,
    zone = zone,
    year = options.year,
    months = options.months,
    abbreviations = options.abbreviations,
  }
end

---As `time_settings`, for a parser with the options `types` and `time_format`.
---@param name string
---@param options table
---@param has_time_field boolean  whether it captures `_time`
---@return table? settings  nil if nothing is read as a time
function common.typed_time_settings(name, options, has_time_field)
  local reads_time = has_time_field
  for _, kind in pairs(options.types) do
    reads_time = reads_time or kind == "time"
  end
  if reads_time then
    return common.time_settings(name, options, options.time_format)
  elseif options.time_format or options.zone then
    error('time_format and zone need a field that is a time, as in types = { when = "time" }', 0)
  end
end

return common
