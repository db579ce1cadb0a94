local source, sink = require "runnel.source", require "runnel.sink"
local parse = require "runnel.parse"

source.tail { paths = "in.log" }:pipe(parse.apache { format = "combined" }):to(sink.file { path = "out/out.log" })
