---For writing library steps: the parsers and interceptors that come with Runnel use only this and
---the other public modules.
local ffi = require "ffi"
local C = require "runnel.ffi"
local component = require "runnel.component"
local explain = require "runnel.explain"
local graph = require "runnel.graph"
local sandbox = require "runnel.sandbox"
local stream = require "runnel.stream"

local step = {}

---@param parts table
---@param built any
local function add_parts(parts, built)
  if type(built) == "function" then
    parts[#parts + 1] = built
  elseif getmetatable(built) == stream.Step then
    for _, part in ipairs(built.parts) do
      parts[#parts + 1] = part
    end
  elseif type(built) == "table" and built[1] ~= nil then
    for _, each in ipairs(built) do
      add_parts(parts, each)
    end
  else
    error("build must return a function, a step, or a list of those", 0)
  end
end

---Makes the function that users call. `build` gets the checked options, and returns a function,
---another step, or a list of those to run in order.
---@param declaration runnel.Declaration
---@return fun(options: table?): runnel.Step
function step.declare(declaration)
  return component.declare(declaration, function(built)
    local parts = {}
    add_parts(parts, built)
    return setmetatable({ label = declaration.name, where = explain.where(), parts = parts }, stream.Step)
  end)
end

---A step that runs in C, on all cores.
---@param kind string
---@param options table
---@return runnel.Step
function step.native(kind, options)
  local given = { kind = kind }
  for key, item in pairs(options) do
    given[key] = item
  end
  local part = { component = graph.component("step", given) }
  return setmetatable({ label = kind, where = explain.where(), parts = { part } }, stream.Step)
end

---A file's text, without any byte-order mark. Saving the file reloads the pipeline.
---@param path string
---@return string
function step.read_file(path)
  local text, problem = sandbox.read(path)
  return text or error(problem, 0)
end

---Adds to what start-up and `runnel check` print.
step.note = graph.note

---@return string
function step.hostname()
  return ffi.string(C.script_hostname())
end

return step
