local testing, time = require "runnel.testing", require "runnel.time"

describe("traffic", function()
  local out, letters = testing.pipeline("pipeline.lua", {
    tail = { { file = "logs/edge1.log" }, { file = "logs/edge2.log" } },
  })

  it("adds up the included requests of all servers by region and minute", function()
    local totals = {}
    for _, e in ipairs(out.minutes) do
      totals[time.format(e._time, "%H:%M ") .. e.region] = { e.requests, e.bytes }
    end
    assert.same({
      ["14:07 north"] = { 2, 52300 },
      ["14:07 south"] = { 2, 1600000 },
      ["14:08 south"] = { 2, 650000 },
      ["14:08 other"] = { 1, 52000 },
    }, totals)
    assert.same({}, letters)
  end)

  it("alerts only for the minute in which a region is over its capacity", function()
    assert.equal(1, #out.alerts)
    assert.same({ "south is congested", 1600000 }, { out.alerts[1].alert, out.alerts[1].bytes })
  end)

  it("sets aside a line that it cannot read", function()
    assert.equal(1, #out.unparsed)
    assert.equal("198.51.100.4 - - [05/Mar/2024:14:0", out.unparsed[1]._raw)
  end)
end)
