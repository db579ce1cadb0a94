local parse = require "runnel.parse"
local testing = require "runnel.testing"

describe("a parser", function()
  it("is chosen by a record type in any letter case, and first by the exact one", function()
    local function tag(name)
      return function(e) e.by = name end
    end
    local by_type = parse.by_type { parsers = { Debug = "Drop", App = tag "App", APP = tag "APP" } }
    local events = testing.step({ parse.logfmt(), by_type }, { "type=debug", 'type=" DEBUG "', "type=APP" })
    assert.same({ 1, "APP" }, { #events, events[1].by })
  end)

  it("reads a log4j line that has a stray space before it", function()
    local step = parse.log4j { pattern = "%d{ISO8601} %p %c: %m%n", zone = "UTC" }
    local e = testing.step(step, { " 2024-03-05 14:07:09,250 WARN c: x" })[1]
    assert.same({ 1709647629250, "x" }, { e._time, e.message })
  end)

  it("reads the extended LogFormat with and without the Host header, when it is spelt out", function()
    local format = [[%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %v %T %D %X ]]
      .. [[\"%{Content-Type}o\" \"%{cookie}n\" %I %O]]
    local line = '192.0.2.7 - - [05/Mar/2024:14:07:09 +0100] "GET / HTTP/1.1" 200 5 "-" "c" shop %s0 84 + "a" "-" 3 7'
    local events = testing.step(parse.apache { format = format }, { line:format '"www" ', line:format "" })
    assert.same({ 84, 84 }, { events[1].duration_us, events[2].duration_us })
  end)
end)
