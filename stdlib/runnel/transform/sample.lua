local step = require "runnel.step"

return step.declare {
  name = "transform.sample",
  help = "Keeps a share of the events, and the same ones when they are read again after a crash.",
  options = {
    { name = "rate", type = "number", required = true, min = 0, max = 1, help = "the share to keep, such as 0.1" },
    { name = "key", type = "string", help = "a field; events with the same value are all kept or all dropped" },
    { name = "seed", type = "integer", default = 0, help = "another number picks another sample" },
  },
  build = function(options)
    if options.rate ~= options.rate then
      error("rate must be a number from 0 to 1, not NaN", 0)
    end
    local threshold = math.floor(options.rate * 2 ^ 53)
    return step.native("sample", { threshold = threshold, key = options.key, seed = options.seed })
  end,
}
