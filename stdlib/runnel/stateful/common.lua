---What the steps that remember things share: names for their state, and keys made of fields.
local event = require "runnel.event"
local hash = require "runnel.hash"
local json = require "runnel.json"
local step = require "runnel.step"

local common = {}

---The time between two ticks of a timed step. Waits are counted in ticks and not read off the clock,
---so that time spent paused or stopped is not taken for silence.
common.TICK_MS = 250

---@param default string
---@return runnel.Option
function common.name(default)
  return {
    name = "name",
    type = "string",
    default = default,
    help = "identifies its state across reloads and restarts; a second one in a pipeline must be named",
  }
end

-- A pipeline makes all its steps before any runs, so a claim after a run belongs to the next test.
local claimed, has_run = {}, false

---@param kind string  such as "transform.window"
---@param name string
---@return string prefix  for the names of its state tables
function common.claim(kind, name)
  local prefix = ("%s %q"):format(kind, name)
  if has_run then
    claimed, has_run = {}, false
  elseif claimed[prefix] then
    error(('another %s is named "%s"; give this one its own name, as in name = "%s-2"'):format(kind, name, name), 0)
  end
  claimed[prefix] = true
  return prefix
end

---@param prefix string
---@return boolean
function common.is_claimed(prefix)
  return claimed[prefix] ~= nil
end

---A timed step whose work is done by an object with the methods `take(e, emit)` and
---`after(emit, moment)`. The object is made inside the step, where it can read `runnel.state`.
---@param open fun(): table
---@return runnel.Step
function common.timed(open)
  local worker
  return step.timed {
    each = function(e, emit)
      worker = worker or open()
      return (worker:take(e, emit))
    end,
    after = function(emit, moment)
      worker, has_run = worker or open(), true
      worker:after(emit, moment)
      if moment.reason == "end" then
        worker = nil -- so that a test which runs the step again starts from its own state
      end
    end,
  }
end

local LONGEST_PART = 48

---Text that differs for any two values, also when several are joined. It is short, since a long value
---gives its 64-bit hash.
---@param item any
---@return string
function common.key_part(item)
  if type(item) == "string" then
    return #item > LONGEST_PART and "#" .. hash.fast(item) or #item .. ":" .. item
  elseif item == nil then
    return "-;"
  elseif type(item) == "number" then
    return ("n%.17g;"):format(item)
  end
  return "j" .. common.key_part(json.encode(item))
end

---Makes the function that gives an event's key. It is generated, so that it has no loop and LuaJIT
---compiles it into its caller.
---@param fields string[]
---@return fun(e: runnel.Event): string
function common.key_reader(fields)
  local parts, readers = { '""' }, {}
  for i, field in ipairs(fields) do
    parts[i], readers[i] = ("part(readers[%d](e))"):format(i), event.reader(field)
  end
  local code = "local part, readers = ... return function(e) return (" .. table.concat(parts, " .. ") .. ") end"
  return assert(loadstring(code, "=runnel.key"))(common.key_part, readers)
end

return common
