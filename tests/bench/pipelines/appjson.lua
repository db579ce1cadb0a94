local source, sink = require "runnel.source", require "runnel.sink"
local parse, format = require "runnel.parse", require "runnel.format"

source.tail { paths = "in.log" }
  :pipe(parse.json_time { pointers = { "/app_active/time", "/events/0/time" } })
  :to(sink.file { path = "out/%Y-%m-%d", format = format.text() })
