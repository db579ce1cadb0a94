---How a sink writes events.
local component = require "runnel.component"

local format = {}

format.text = component.format {
  name = "format.text",
  help = "Each event's _raw, byte for byte, and a newline.",
  options = {},
}

format.json = component.format {
  name = "format.json",
  help = "One JSON object a line: @timestamp, the fields, and the text if no parser consumed it.",
  options = {
    { name = "fields", type = "list", of = { type = "string" }, help = "write only these, in this order" },
    { name = "raw", type = "string", help = "keep every event's text under this key" },
    { name = "timestamp", type = "boolean", default = true, help = "whether to write @timestamp" },
  },
  build = function(options)
    local seen = {}
    for _, name in ipairs(options.fields or {}) do
      if seen[name] then
        error(('fields has "%s" twice'):format(name), 0)
      end
      seen[name] = true
    end
    if options.raw == "@timestamp" or options.raw == "_error" then
      error(('raw cannot be "%s", which the format writes itself'):format(options.raw), 0)
    end
    return options
  end,
}

format.avro = require "runnel.avro"

return format
