---Settings for the pipeline as a whole. The defaults suit most.
local component = require "runnel.component"
local graph = require "runnel.graph"

local engine = {}

engine.configure = component.declare {
  name = "engine.configure",
  help = "Sets the engine's limits.",
  options = {
    { name = "checkpoint", type = "duration", default = "1s", min = 10, help = "the time between checkpoints" },
    { name = "script_timeout", type = "duration", default = "5s", min = 200, help = "the longest a call may take" },
    { name = "script_memory", type = "size", default = "256MiB", min = 2 ^ 22, help = "the most that Lua may hold" },
    { name = "dead_letters", type = "size", default = "1GiB", min = 1, help = "sources pause when they fill this" },
    { name = "workers", type = "integer", min = 1, max = 256, help = "one for each core if absent, up to 8" },
  },
  build = function(settings)
    graph.settings = settings
  end,
}

return engine
