---The constructor that `runnel.format` exports as `avro`.
local component = require "runnel.component"
local options = require "runnel.options"
local step = require "runnel.step"

---@param schema string  a path, or JSON text
---@return string json
local function schema_text(schema)
  return schema:find('^%s*[{["]') and schema or step.read_file(options.absolute(schema))
end

return component.format {
  name = "format.avro",
  help = "Writes Avro object container files.",
  options = {
    {
      name = "schema",
      type = "string",
      help = "The path of an .avsc file, or the schema's JSON text. Without it, the schema is inferred.",
    },
    {
      name = "codec",
      type = "string",
      one_of = { "null", "deflate", "snappy", "zstandard" },
      default = "snappy",
      help = "How each block is compressed.",
    },
    { name = "raw", type = "string", help = "The name of a field that gets every event's text." },
  },
  build = function(given)
    return { schema = given.schema and schema_text(given.schema), codec = given.codec, raw = given.raw }
  end,
}
