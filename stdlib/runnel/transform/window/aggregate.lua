---Compiles a window's `aggregate` option into functions on a group, which is a plain list of slots.
---The code is generated so that it has no loop, and LuaJIT compiles it into the step.
local distinct = require "runnel.transform.window.distinct"
local event = require "runnel.event"
local json = require "runnel.json"
local percentile = require "runnel.transform.window.percentile"
local sum = require "runnel.transform.window.sum"

local aggregate = {}

---For each kind: how its input is read, its slots at first, how the input V is added to the slots
---that start at AT, and its result.
local KINDS = {
  count = { read = "present", slots = { "0" }, add = "g[AT] = g[AT] + 1", result = "g[AT]" },
  sum = { read = "number", slots = { "0", "0" }, add = "sum.add(g, AT, V)", result = "sum.total(g, AT)" },
  min = {
    read = "number",
    slots = { "false" },
    add = "if not g[AT] or less(V, g[AT]) then g[AT] = V end",
    result = "g[AT] or nil",
  },
  max = {
    read = "number",
    slots = { "false" },
    add = "if not g[AT] or less(g[AT], V) then g[AT] = V end",
    result = "g[AT] or nil",
  },
  mean = {
    read = "number",
    slots = { "0", "0", "0" },
    add = "sum.add(g, AT, V) g[AT + 2] = g[AT + 2] + 1",
    result = "g[AT + 2] > 0 and float(sum.rounded(g, AT) / g[AT + 2]) or nil",
  },
  distinct = {
    read = "hashed",
    slots = { "distinct.new()" },
    add = "distinct.add(g[AT], V)",
    result = "distinct.count(g[AT])",
  },
  percentile = {
    read = "number",
    slots = { "percentile.new()" },
    add = "percentile.add(g[AT], tonumber(V))",
    result = "percentile.at(g[AT], PERCENT)",
  },
}

---@type runnel.Option
aggregate.option = {
  type = "either",
  either = {
    { type = "string", one_of = { "count" } },
    {
      type = "table",
      options = {
        { name = "count", type = "string", help = "a field; counts the events that have it" },
        { name = "sum", type = "string", help = "a field to add up, exactly if it holds integers" },
        { name = "min", type = "string", help = "a field whose least value is wanted" },
        { name = "max", type = "string", help = "a field whose greatest value is wanted" },
        { name = "mean", type = "string", help = "a field to average" },
        { name = "distinct", type = "string", help = "a field whose different values are counted" },
        { name = "percentile", type = "string", help = "a field whose percentile `at` is wanted" },
        { name = "at", type = "number", min = 0, max = 100, help = "which percentile, such as 95" },
      },
    },
  },
}

---@class runnel.Aggregate
---@field name string
---@field kind string
---@field field string?
---@field at number?

---@param name string
---@param given "count"|table
---@return runnel.Aggregate
local function describe(name, given)
  if given == "count" then
    return { name = name, kind = "count" }
  end
  local kinds = {}
  for kind in pairs(KINDS) do
    kinds[#kinds + 1] = given[kind] and kind
  end
  if #kinds ~= 1 then
    error(('aggregate.%s must name one function and its field, as in { sum = "bytes" }'):format(name), 0)
  elseif (kinds[1] == "percentile") ~= (given.at ~= nil) then
    error(('in aggregate.%s, percentile and at go together, as in { percentile = "ms", at = 95 }'):format(name), 0)
  end
  return { name = name, kind = kinds[1], field = given[kinds[1]], at = given.at }
end

---@param given table  the checked option
---@return runnel.Aggregate[]  in the order of their names
function aggregate.list(given)
  local list = {}
  for name, each in pairs(given) do
    list[#list + 1] = describe(name, each)
  end
  table.sort(list, function(a, b)
    return a.name < b.name
  end)
  return list
end

---What the generated code can see.
local scope = { sum = sum, distinct = distinct, percentile = percentile, float = json.float, tonumber = tonumber }

function scope.present(item)
  return item ~= nil and item ~= json.null
end

function scope.hashed(item)
  return scope.present(item) and distinct.hash(item)
end

-- Comparing a float with an int64_t directly would cut the float to an integer first.
function scope.less(a, b)
  if type(a) == type(b) then
    return a < b
  end
  return tonumber(a) < tonumber(b)
end

---@param item any
---@param field string
---@return any number  false for no value
function scope.number(item, field)
  local number = item
  if type(item) == "string" then
    local folded = item:lower() -- Lua would also read 0x10 and 0b10
    number = not (folded:find("x", 1, true) or folded:find("b", 1, true)) and tonumber(item)
    if not number and item:find "^%s*%-?%s*$" then
      return false
    elseif number and math.abs(number) >= 2 ^ 53 then
      number = json.decode(item) or number -- keeps every digit of a long integer
    end
  elseif not scope.present(item) then
    return false
  end
  if type(number) == "cdata" or (type(number) == "number" and math.abs(number) < math.huge) then
    return number
  end
  local shown = type(item) == "number" and tostring(item) or json.encode(item):sub(1, 60)
  error(('the field "%s" must be a float or a 64-bit integer to be aggregated, not %s'):format(field, shown), 0)
end

local TEMPLATE = [[
  local inputs, readers = {}, ...
  return {
    new = function(by) return { by, false, %s } end,
    read = function(e) %s end,
    add = function(g) %s end,
    results = function(g, result) %s end,
  }
]]

---@class runnel.Aggregator
---@field new fun(by: table): table  a group; slot 1 is `by`, and slot 2 is free for `reduce`
---@field read fun(e: runnel.Event)  takes the inputs from an event, or raises
---@field add fun(group: table)  adds the inputs last read
---@field results fun(group: table, result: table)

---@param list runnel.Aggregate[]
---@return runnel.Aggregator
function aggregate.compile(list)
  local slots, reads, adds, results, inputs, starts = {}, {}, {}, {}, {}, {}
  local readers = {}
  for _, each in ipairs(list) do
    local kind = KINDS[each.kind]
    local read = each.field and ("%s(readers[%q](e), %q)"):format(kind.read, each.field, each.field) or "true"
    if each.field then
      readers[each.field] = event.reader(each.field)
    end
    if not inputs[read] then
      inputs[read] = ("inputs[%d]"):format(#reads + 1)
      reads[#reads + 1] = inputs[read] .. " = " .. read
    end
    local shared = each.kind .. read -- several percentiles of a field need only one sketch
    local words = { AT = starts[shared] or #slots + 3, V = inputs[read], PERCENT = each.at }
    if not starts[shared] then
      starts[shared] = words.AT
      table.move(kind.slots, 1, #kind.slots, #slots + 1, slots)
      adds[#adds + 1] = (("if V then " .. kind.add .. " end"):gsub("%u+", words))
    end
    results[#results + 1] = ("result[%q] = %s"):format(each.name, (kind.result:gsub("%u+", words)))
  end
  local concat = table.concat
  local code = TEMPLATE:format(concat(slots, ", "), concat(reads, "\n"), concat(adds, "\n"), concat(results, "\n"))
  return assert(load(code, "=runnel.aggregate", "t", scope))(readers)
end

return aggregate
