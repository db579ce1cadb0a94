local testing = require "runnel.testing"

describe("demux", function()
  local function run(input, name)
    return testing.pipeline("pipeline.lua", { [name or "timed"] = input }, { now = 1709769600000 }).repository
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
    local lines = { "2024-03-05 18:30:45,900 published", "no time here", path = "logs/blog/web3/Audit.log" }
    local records = run(lines, "others")
    assert.same({ 1709663445900, 1709769600000 }, { records[1]._time, records[2]._time })
  end)

  it("keeps a message of several lines with its stack trace", function()
    local trace = "boom\njava.sql.SQLException: bad\nDetail: key exists\n\tat a.B"
    local records = run { text = "2024-03-05 14:07:09,250 ERROR c: " .. trace .. "\n", path = "logs/a/b/AppLog.log" }
    assert.same({ 1, trace }, { #records, records[1].message })
  end)

  it("starts a record at a time that has a stray space before it", function()
    local text = "2024-03-05 14:07:09,250 INFO c: one\n 2024-03-05 14:07:10,250 INFO c: two\n"
    assert.equal("two", run({ text = text, path = "logs/a/b/AppLog.log" })[2].message)
    assert.equal(2, #run({ text = text, path = "logs/a/b/Audit.log" }, "others"))
  end)

  it("drops the Debug type", function()
    assert.same({}, run { file = "logs/shop/web1/Debug.log" })
  end)
end)
