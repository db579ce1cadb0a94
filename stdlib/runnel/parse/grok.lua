---Expands %{PATTERN:field:type} into one regular expression.
local BUILT_IN = require "runnel.parse.grok_patterns"
local common = require "runnel.parse.common"
local re = require "runnel.re"
local step = require "runnel.step"

local TYPES = { int = "integer", long = "integer", integer = "integer", float = "float", double = "float" }
TYPES.string, TYPES.time = "string", "time"

local TIME_FORMATS = {
  "%+", "%E", "%d/%b/%Y:%T %z", "%b %e %T", "%b %e %T.%f", "%c", "%a %b %e %T.%f %Y", "%a, %e %b %Y %T %z",
  "%a %b %e %Y %T %Z", "%a %b %e %T %Z %Y",
}

local LONGEST_EXPANSION = 2 ^ 18

---@param path string
---@param definitions table<string, string>  gets the file's
local function read_definitions(path, definitions)
  local number = 0
  for line in (step.read_file(path):gsub("\r\n?", "\n") .. "\n"):gmatch "(.-)\n" do
    number = number + 1
    local name, regex = line:match "^%s*([%w_]+)%s+(.*%S)"
    if name then
      -- White space at the end is stray, unless it is escaped.
      definitions[name] = #regex:match "\\*$" % 2 == 1 and regex .. " " or regex
    elseif line:find "^%s*[^%s#]" then
      error(('%s:%d: expected a name and a pattern, as in "ORDER_ID [A-Z]{2}\\d+"'):format(path, number), 0)
    end
  end
end

---@class runnel.grok.Expansion
---@field definitions table<string, string>
---@field captures table<string, table>  by group
---@field open table<string, true>  the patterns being expanded
---@field groups integer
---@field bytes integer

---@param expansion runnel.grok.Expansion
---@param field string
---@param kind string  "" for a string
---@return string group
local function add_capture(expansion, field, kind)
  if kind ~= "" and not TYPES[kind:lower()] then
    error(('there is no type "%s" for %s; choose from int, float, string, time'):format(kind, field), 0)
  end
  expansion.groups = expansion.groups + 1
  local group = "grok" .. expansion.groups
  local name = field:find "^%[.*%]$" and field:sub(2, -2):gsub("%]%[", ".") or field
  expansion.captures[group] = { name = name, type = name == "_time" and "time" or TYPES[kind:lower()], absent = "" }
  return group
end

---@param expansion runnel.grok.Expansion
---@param pattern string
---@return string regex
local function expand(expansion, pattern)
  expansion.bytes = expansion.bytes + #pattern
  if expansion.bytes > LONGEST_EXPANSION then
    error("the pattern is too large once its names are expanded; split it into several", 0)
  end
  pattern = pattern:gsub("%(%?<([%a_@[][^>]*)>", function(label)
    return ("(?<%s>"):format(add_capture(expansion, label:match "^([^:]*):?(.*)$"))
  end)
  return (pattern:gsub("%%{%s*([%a_][%w_]*)%s*:?%s*([^:}%s]*)%s*:?%s*([^}%s]*)%s*}", function(name, field, kind)
    local definition = expansion.definitions[name] or BUILT_IN[name]
    if not definition then
      local hint = (expansion.definitions[name:upper()] or BUILT_IN[name:upper()])
        and ('did you mean "%s"?'):format(name:upper()) or "define it in patterns or files"
      error(('there is no pattern "%s"; %s'):format(name, hint), 0)
    elseif expansion.open[name] then
      error(('the pattern "%s" is defined in terms of itself'):format(name), 0)
    end
    local opening = field == "" and "(?:" or ("(?<%s>"):format(add_capture(expansion, field, kind))
    expansion.open[name] = true
    local regex = expand(expansion, definition)
    expansion.open[name] = nil
    return opening .. regex .. ")"
  end))
end

---@param pattern string
---@param definitions table<string, string>
---@return table attempt
local function attempt_of(pattern, definitions)
  local expansion = { definitions = definitions, captures = {}, open = {}, groups = 0, bytes = 0 }
  local regex = expand(expansion, pattern)
  if expansion.groups == 0 then
    error(("the pattern %s sets no field; name one, as in %%{WORD:user}"):format(pattern), 0)
  end
  local compiles, problem = pcall(re.compile, regex)
  if not compiles then
    local reason = tostring(problem):gsub(", after %d+ bytes.*", ""):gsub("^.*: ", "")
    error(("%s, in the pattern %s or one that it names"):format(reason, pattern), 0)
  end
  return { regex = regex, captures = expansion.captures }
end

return step.declare {
  name = "parse.grok",
  help = "Sets fields by a pattern made of named patterns, such as %{IP:client} took %{INT:ms:int}ms.",
  options = common.with_time_options {
    {
      name = "pattern",
      type = "list",
      of = { type = "string" },
      required = true,
      help = 'a grok pattern such as "%{IP:client} %{INT:ms:int}", or several to try in order',
    },
    { name = "patterns", type = "map", of = { type = "string" }, default = {}, help = "further patterns, by name" },
    {
      name = "files",
      type = "list",
      of = { type = "path" },
      default = {},
      help = "files with a name and a pattern on each line; saving one reloads it",
    },
    common.field,
    {
      name = "time_format",
      type = "list",
      of = { type = "string" },
      help = "the format of a %{...:name:time}, or several; by default those of the built-in timestamp patterns",
    },
  },
  build = function(options)
    local definitions, attempts, reads_time = {}, {}, false
    for _, path in ipairs(options.files) do
      read_definitions(path, definitions)
    end
    for name, regex in pairs(options.patterns) do
      definitions[name] = regex
    end
    for i, pattern in ipairs(options.pattern) do
      attempts[i] = attempt_of(pattern, definitions)
      for _, capture in pairs(attempts[i].captures) do
        reads_time = reads_time or capture.type == "time"
      end
    end
    if not reads_time and (options.time_format or options.zone) then
      error("time_format and zone need a field that is a time, as in %{HTTPDATE:when:time}", 0)
    end
    return step.native("match", {
      name = "parse.grok",
      field = options.field,
      mismatch = #attempts > 1 and "the text matches none of the patterns" or "the text does not match the pattern",
      attempts = attempts,
      time = reads_time and common.time_settings("parse.grok", options, options.time_format or TIME_FORMATS) or nil,
    })
  end,
}
