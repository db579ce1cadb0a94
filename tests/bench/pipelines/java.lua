local source, sink = require "runnel.source", require "runnel.sink"
local parse = require "runnel.parse"

source.tail { paths = "in.log", multiline = { start = [[^\d{4}-\d\d-\d\d ]] } }
  :pipe(parse.log4j { pattern = "%d{ISO8601} %p [%t] %c: %m%n" })
  :to(sink.file { path = "out/out.log" })
