---runnel test: busted, in a Lua state that has Runnel's modules.
local host = require "runnel.host"

---@param ... string  busted's arguments
return function(...)
  require("runnel.options").base = host.directory
  local found, runner = pcall(require, "busted.runner")
  if not found then
    error("runnel test needs busted; on Debian, install lua-busted", 0)
  end
  rawset(_G, "arg", { [0] = "runnel test", ... })
  runner { standalone = false }
end
