local source, sink = require "runnel.source", require "runnel.sink"
local parse = require "runnel.parse"

source.tail { paths = "in.log" }
  :pipe(parse.apache { format = "combined" })
  :to(sink.elasticsearch { url = "http://127.0.0.1:@PORT@", index = "logs" })
