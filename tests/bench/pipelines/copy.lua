local source, sink = require "runnel.source", require "runnel.sink"
local format = require "runnel.format"

source.tail { paths = "in.log" }:to(sink.file { path = "out/out.log", format = format.text() })
