---The `e` that a user's function gets, and `emit`. Every path for strings and numbers compiles to a
---call into C with no allocation but the string that is read.
---
---A nested value is read as a real Lua table, and written back when the call ends.
local ffi = require "ffi"
local C = require "runnel.ffi"
local value = require "runnel.value"

local handle = {}

---@type any
local call = ffi.cast("struct call *", require("runnel.host").call)
handle.call = call

local STRING, ARRAY = C.VALUE_STRING, C.VALUE_ARRAY
local NO_TEXT, CONSUMED = C.EVENT_NO_TEXT, C.EVENT_CONSUMED
local to_string, type, read, band, bor = ffi.string, type, value.read, bit.band, bit.bor
local new_key, handle_type = ffi.typeof "struct key", ffi.typeof "struct runnel_event *"
---@type any
local scratch = ffi.new "struct value"

-- Keys may come from data, so the cache starts again when it is full.
local MOST_NAME_BYTES, BYTES_PER_NAME = 2 ^ 19, 100
local names, name_bytes = {}, 0

---@param key any
---@return any
local function add_name(key)
  if type(key) ~= "string" then
    error("an event's fields are named by strings, not by a " .. type(key), 0)
  elseif name_bytes > MOST_NAME_BYTES then
    for old in pairs(names) do
      names[old] = nil
    end
    name_bytes = 0
  end
  local name = new_key { { key, #key, C.script_hash_name(key, #key) } }
  names[key], name_bytes = name, name_bytes + #key + BYTES_PER_NAME
  return name
end

---The tables that stand for fields in this call, and where those that were read came from.
---@type { tables: table<string, table>|false, origins: runnel.Origins? }
local open = { tables = false }
handle.open = open

---@param key string
---@param nested table?
local function hold_open(key, nested)
  open.tables = open.tables or {}
  open.tables[key] = nested
end

---@param event any
---@param key string
---@param item any
local function store(event, key, item)
  local name = names[key] or add_name(key)
  local kind = type(item)
  local stored
  if kind == "string" then
    stored = C.call_set_string(call, event, name, item, #item)
  elseif kind == "number" then
    stored = C.call_set_number(call, event, name, item)
  elseif kind == "nil" then
    stored = C.call_remove(call, event, name)
  else
    value.write(call.builder, scratch, item, nil, open.origins)
    stored = C.call_set(call, event, name, scratch)
  end
  if not stored then
    error(value.TOO_LARGE, 0)
  end
end

---Writes the open tables into the event.
function handle.write_back()
  for key, nested in pairs(open.tables or {}) do
    store(call.event, key, nested)
  end
end

function handle.forget()
  open.tables, open.origins = false, nil
end

---Reads a value so that its tables can be written back with their order and kinds.
---@param from any  a struct value, which may later be overwritten
---@return any
function handle.read(from)
  open.tables, open.origins = open.tables or {}, open.origins or {}
  return read(ffi.new("struct value", from), open.origins)
end

---Reads an ordinary field, even one named like those that the engine owns.
---@param key string
---@return any
local function get(key)
  local tables = open.tables
  if tables and tables[key] then
    return tables[key]
  end
  local found = C.call_get(call.event, names[key] or add_name(key))
  if found == nil then
    return nil
  elseif found.kind == STRING then
    return to_string(found.text, found.len)
  elseif found.kind < ARRAY then
    return read(found)
  end
  local nested = handle.read(found[0])
  hold_open(key, nested)
  return nested
end
handle.get = get

---@param key string
---@param item any
local function set(key, item)
  if type(item) == "table" then
    store(call.event, key, value.null) -- keeps its place in the order
    hold_open(key, item)
    return
  elseif open.tables then
    open.tables[key] = nil
  end
  store(call.event, key, item)
end
handle.set = set

---@param text any  a const char *
---@return string?
local function optional(text)
  return text ~= nil and to_string(text) or nil
end

---@param key string
---@param text any
---@return any
local function copy_text(key, text)
  if type(text) ~= "string" then
    error(("%s must be a string or nil, not a %s"):format(key, type(text)), 0)
  end
  local copy = C.builder_text(call.builder, text, #text)
  if copy == nil then
    error(value.TOO_LARGE, 0)
  end
  return copy
end

---The fields that the engine owns.
---@type table<string, { get: (fun(event: any): any), set: fun(event: any, item: any)? }>
local owned = {
  _raw = {
    get = function(event)
      return band(event.flags, NO_TEXT) == 0 and to_string(event.raw, event.raw_len) or nil
    end,
    set = function(event, text)
      if text == nil then
        event.raw_len, event.flags = 0, bor(band(event.flags, bit.bnot(C.EVENT_AS_READ)), NO_TEXT, CONSUMED)
      else
        event.raw = copy_text("_raw", text)
        event.raw_len, event.flags = #text, band(event.flags, bit.bnot(NO_TEXT + C.EVENT_AS_READ))
      end
    end,
  },
  _time = {
    get = function(event)
      return C.call_time_ms(event)
    end,
    set = function(event, time)
      local ms = type(time) ~= "string" and tonumber(time)
      if not ms or not C.call_set_time_ms(event, ms) then
        error(("_time must be milliseconds since 1970, up to the year 2261, not %s"):format(tostring(time)), 0)
      end
    end,
  },
  _error = {
    get = function(event)
      return optional(event.error)
    end,
    set = function(event, text)
      event.error = text ~= nil and copy_text("_error", text) or nil
    end,
  },
  _file = {
    get = function()
      return optional(call.origin.file)
    end,
  },
  _peer = {
    get = function()
      return optional(call.origin.peer)
    end,
  },
  _offset = {
    get = function(event)
      return tonumber(event.offset)
    end,
  },
}

---@param event any
---@param key string
---@param item any
local function set_owned(event, key, item)
  local setter = owned[key].set
  if not setter then
    error(key .. " says where the event came from, and cannot be changed", 0)
  end
  setter(event, item)
end

local STALE = "this event is from an earlier call; to keep one, keep event.copy(e) or its fields"

---Raises unless `e` is the event of the call in progress.
---@param e any
function handle.check(e)
  if not ffi.istype(handle_type, e) then
    error("expected an event, got a " .. type(e), 0)
  elseif e ~= call.handle then
    error(STALE, 0)
  end
end

---The names of the event's ordinary fields, in order.
---@return string[]
function handle.keys()
  local event, keys = call.event, {}
  for i = 0, event.count - 1 do
    keys[i + 1] = to_string(event.fields[i].name.text, event.fields[i].name.len)
  end
  return keys
end

---Iterates over the ordinary fields. They may be changed on the way.
---@param e runnel.Event
---@return fun(): string?, any
function handle.fields(e)
  handle.check(e)
  local keys, i = handle.keys(), 0
  return function()
    handle.check(e)
    while i < #keys do
      i = i + 1
      local item = get(keys[i])
      if item ~= nil then
        return keys[i], item
      end
    end
    return nil
  end
end

---@class runnel.Event
---@field _raw string?  the text
---@field _time number  milliseconds since 1970
---@field _error string?  why a parser could not read it
---@field _file string?
---@field _offset integer
---@field _peer string?
---@field [string] any

ffi.metatype("struct runnel_event", {
  __index = function(e, key)
    if e ~= call.handle then
      error(STALE, 0)
    end
    local special = owned[key]
    if special then
      return (special.get(call.event))
    end
    return (get(key))
  end,
  __newindex = function(e, key, item)
    if e ~= call.handle then
      error(STALE, 0)
    elseif owned[key] then
      set_owned(call.event, key, item)
    else
      set(key, item)
    end
  end,
  __pairs = handle.fields,
  __tostring = function()
    return "event"
  end,
})

---The lineage of the event that stands in during a timed step's `after`.
local STAND_IN = ffi.cast("uint64_t", ffi.cast("int64_t", -1))

---Adds an event after the present one: a copy of `e`, or one with these fields.
---@param fields table|runnel.Event
function handle.emit(fields)
  if call.handle == nil then
    error("emit can only be used during the call that it was given to", 0)
  elseif type(fields) == "table" then
    local draft, keys, file = C.call_draft(call, false), {}, nil
    for key, item in pairs(fields) do
      if key == "_file" and call.event.lineage == STAND_IN then
        file = item
      elseif owned[key] then
        set_owned(draft, key, item)
      else
        keys[#keys + 1] = (names[key] or add_name(key)) and key
      end
    end
    table.sort(keys)
    for _, key in ipairs(keys) do
      store(draft, key, fields[key])
    end
    if file then
      store(draft, "_file", tostring(file))
      draft.flags = bor(draft.flags, C.EVENT_OTHER_FILE)
    end
    if fields._raw ~= nil and #keys > 0 then
      draft.flags = bor(draft.flags, band(call.event.flags, CONSUMED))
    end
  else
    handle.check(fields)
    handle.write_back()
    C.call_draft(call, true)
  end
  if not C.call_emit(call) then
    error(value.TOO_LARGE, 0)
  end
end

-- Each step gets its own copy of the loop, so that its traces are about one function only.
local LOOP = [[
  local type, C, call, open, handle, fn, emit = type, ...
  return function()
    handle.forget()
    while C.call_begin(call) do
      local result = fn(call.handle, emit)
      if type(result) == "table" then
        error("the function returned a table; edit e in place, or emit the table and return false", 0)
      elseif open.tables then
        if result ~= false then handle.write_back() end
        handle.forget()
      end
      C.call_end(call, result ~= false)
    end
  end
]]

---The function that C calls to run `fn` over a batch.
---@param fn function
---@return function
function handle.loop(fn)
  return assert(loadstring(LOOP, "=runnel.loop"))(C, call, open, handle, fn, handle.emit)
end

local REASONS = { [0] = "batch", "tick", "end", "stop" }

---@class runnel.Moment
---@field reason "batch"|"tick"|"end"|"stop"
---@field now number  the clock, in milliseconds
---@field unheard boolean  some input has unread bytes and has given no event yet
local moment = { reason = "batch", now = 0, unheard = false }

---@return runnel.Moment
function handle.moment()
  local current = call.moment
  moment.reason, moment.now = REASONS[tonumber(current.reason)], tonumber(current.now_ms) or 0
  moment.unheard = current.unheard
  return moment
end

---The function that C calls to run a timed step's `after`, on an event that only stands in.
---@param after fun(emit: function, moment: runnel.Moment)
---@return function
function handle.after(after)
  return handle.loop(function(_, emit)
    after(emit, handle.moment())
    return false
  end)
end

return handle
