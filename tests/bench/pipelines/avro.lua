local source, sink = require "runnel.source", require "runnel.sink"
local parse, format = require "runnel.parse", require "runnel.format"

source.tail { paths = "in.log" }
  :pipe(parse.apache { format = "combined" })
  :to(sink.directory { path = "out", format = format.avro { codec = os.getenv "AVRO_CODEC" } })
