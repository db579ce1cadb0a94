---For busted specs, run by `runnel test`: feeds lines to a step or a whole pipeline, with a fixed
---clock, and returns what comes out. No sink and no state folder is touched.
local graph = require "runnel.graph"
local host = require "runnel.host"
local options = require "runnel.options"
local sink = require "runnel.sink"
local source = require "runnel.source"
local value = require "runnel.value"

local testing = {}

---@class runnel.TestLetter
---@field reason string
---@field raw string?
---@field fields table

---@alias runnel.TestInput string[]|{ file: string?, text: string?, path: string? }

---@type runnel.Option
local NOW = { name = "now", type = "integer", default = 1735732800000, min = 1, help = "the clock, in ms" }

---@type runnel.Option[]
local INPUT = {
  { name = "file", type = "path", help = "a sample file" },
  { name = "text", type = "string", help = "a sample's contents" },
  { name = "path", type = "string", help = "the events' _file" },
}

---@param name string  the source's
---@param input runnel.TestInput
---@return table
local function read_input(name, input)
  if type(input) ~= "table" then
    error("an input is a list of lines, { file = ... } or { text = ... }, not a " .. type(input), 0)
  end
  local named, lines = {}, {}
  for key, item in pairs(input) do
    if type(key) == "number" and type(item) ~= "string" then
      error(("line %d of the input is a %s, not a string"):format(key, type(item)), 0)
    end
    (type(key) == "number" and lines or named)[key] = item
  end
  local checked = options.check(INPUT, named)
  if checked.file then
    local file = assert(io.open(checked.file, "rb"))
    checked.text = file:read "*a"
    file:close()
  end
  local path = checked.path and options.absolute(checked.path) or checked.file
  return { source = name, lines = lines, text = checked.text, path = path }
end

---@param request table
---@param folder string  that paths are shown relative to
---@return table<string, table[]> events
---@return runnel.TestLetter[] letters
local function run(request, folder)
  local reply = value.with(request, function(pointer, builder)
    local problem = host.trial(pointer, builder)
    return problem and error(problem, 0) or value.read(pointer)
  end)
  local events, letters = {}, {}
  for _, name in ipairs(reply.sinks) do
    events[name] = {}
  end
  for _, outcome in ipairs(reply.outcomes) do
    local event, path = outcome.fields, outcome._path
    if outcome.reason then
      letters[#letters + 1] = { reason = outcome.reason, raw = outcome._raw, fields = event }
    else
      event._raw, event._time, event._error = outcome._raw, outcome._time, outcome._error
      event._path = path and path:sub(1, #folder) == folder and path:sub(#folder + 1) or path
      table.insert(events[outcome.sink], event)
    end
  end
  return events, letters
end

---Each event is a plain table: its fields, `_raw`, `_time` and `_error`.
---@param step runnel.Step|function|(runnel.Step|function)[]
---@param input runnel.TestInput
---@param settings? { now: integer?, fields: table? }
---@return table[] events
---@return runnel.TestLetter[] letters
function testing.step(step, input, settings)
  local declared = { NOW, { name = "fields", type = "any", help = "what the source adds to each event" } }
  local checked = options.check(declared, settings or {})
  local request = { now = checked.now, inputs = { read_input("stdin", input) } }
  graph.clear()
  local stream = source.stdin { fields = checked.fields }
  for _, each in ipairs(type(step) == "table" and step[1] and step or { step }) do
    stream = stream:pipe(each)
  end
  stream:to(sink.null())
  graph.finish "the test"
  local ok, events, letters = pcall(run, request, "")
  graph.clear()
  if not ok then
    error(events, 0)
  end
  return events.null, letters
end

---Events that go to a sink with a path also have `_path`, relative to the pipeline's folder.
---@param path string
---@param inputs table<string, runnel.TestInput|runnel.TestInput[]>  by source name
---@param settings? { now: integer? }
---@return table<string, table[]> events  by sink name
---@return runnel.TestLetter[] letters
function testing.pipeline(path, inputs, settings)
  local request = { pipeline = options.absolute(path), now = options.check({ NOW }, settings or {}).now, inputs = {} }
  local names = {}
  for name in pairs(inputs) do
    if type(name) ~= "string" then
      error('inputs are given by source name, as in { tail = { "a line" } }', 0)
    end
    names[#names + 1] = name
  end
  table.sort(names)
  for _, name in ipairs(names) do
    ---@type any
    local given = inputs[name]
    for _, input in ipairs(type(given) == "table" and type(given[1]) == "table" and given or { given }) do
      table.insert(request.inputs, read_input(name, input))
    end
  end
  return run(request, (request.pipeline:gsub("[^/]*$", "")))
end

return testing
