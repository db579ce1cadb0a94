local testing = require "runnel.testing"

describe("demux", function()
  local function run(input)
    return testing.pipeline("pipeline.lua", { tail = input }, { now = 1709769600000 }).repository
  end

  it("parses a registered type, and files it by cluster and type", function()
    local records = run { file = "logs/shop/web1/AppLog.log" }
    assert.equal(3, #records)
    assert.same({ "WARN", "com.example.Cart", "slow call" },
      { records[1].level, records[1].logger, records[1].message })
    assert.equal("1709647200000/web1/1709647629250", records[1].key)
    assert.equal("out/shop/AppLog/20240305", records[1]._path)
  end)

  it("reduces a minute's metrics to one record", function()
    local records = run { file = "logs/shop/web1/SystemMetrics.log" }
    assert.equal(2, #records)
    assert.same({ ["cpu.user"] = 12.5, ["memory.used"] = 71.25 }, records[1].metrics)
    assert.equal("out/shop/SystemMetrics/20240305", records[1]._path)
  end)

  it("gives any other type its leading time, or else the time of arrival", function()
    local records = run { "2024-03-05 18:30:45,900 published", "no time here", path = "logs/blog/web3/Audit.log" }
    assert.same({ 1709663445900, 1709769600000 }, { records[1]._time, records[2]._time })
  end)

  it("drops the Debug type", function()
    assert.same({}, run { file = "logs/shop/web1/Debug.log" })
  end)
end)
