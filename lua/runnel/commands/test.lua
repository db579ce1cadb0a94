---runnel test: busted, in a Lua state that has Runnel's modules.
local host = require "runnel.host"
local options = require "runnel.options"

---Paths and `require` in a spec start at the spec's own folder, as they do in a pipeline.
local function follow_spec_files()
  local installed = package.path
  require("busted").subscribe({ "file", "start" }, function(file)
    local folder = file.name:match("^(.*)/") or "."
    options.base = folder:sub(1, 1) == "/" and folder or host.directory .. "/" .. folder
    package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(options.base, options.base, installed)
    return nil, true
  end)
end

---@param ... string  busted's arguments
return function(...)
  options.base = host.directory
  local found, runner = pcall(require, "busted.runner")
  if not found then
    error("runnel test needs busted; on Debian, install lua-busted", 0)
  end
  -- These hold the state's ties to C, so they are loaded before busted could reload them for each file.
  require "runnel.testing"
  require("runnel.engine").configure()
  package.preload["runnel.commands.helper"] = function()
    follow_spec_files()
    return true
  end

  local arguments, has_root = { [0] = "runnel test", "--helper=runnel.commands.helper", ... }, false
  for _, argument in ipairs { ... } do
    has_root = has_root or argument:sub(1, 1) ~= "-"
  end
  arguments[#arguments + 1] = not has_root and "." or nil
  rawset(_G, "arg", arguments)
  runner { standalone = false }
end
