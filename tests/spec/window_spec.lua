local json = require "runnel.json"
local parse = require "runnel.parse"
local testing = require "runnel.testing"
local transform = require "runnel.transform"

local NOW = 1735732800000
local START = NOW - 30 * 864e5
local YEAR = 365 * 86400

---Each row is { seconds after START, field = value, ... }, or a line of JSON.
local function run(options, rows, start)
  local lines = {}
  for i, row in ipairs(rows) do
    if type(row) == "number" then
      row = { row }
    end
    if type(row) == "table" then
      row.t, row[1] = (start or START) + row[1] * 1000, nil
      row = json.encode(row)
    end
    lines[i] = row
  end
  options.size = options.size or "1m"
  local steps = { parse.json(), parse.time { field = "t", format = "epoch_ms" }, transform.window(options) }
  return testing.step(steps, lines, { now = NOW })
end

local function counts(results, start)
  local by_second = {}
  for _, result in ipairs(results) do
    by_second[(result._time - (start or START)) / 1000] = result.count
  end
  return by_second
end

local function one(aggregate, values)
  local rows = {}
  for i, item in ipairs(values) do
    rows[i] = ('{"t":%d,"v":%s}'):format(START, item)
  end
  local results, letters = run({ aggregate = aggregate }, rows)
  return results[1], letters
end

local function range(count, value_of)
  local values = {}
  for i = 1, count do
    values[i] = value_of and value_of(i) or i
  end
  return values
end

describe("transform.window", function()
  it("gives one result for each key and window, with its bounds", function()
    local results = run({ by = "k", aggregate = { n = "count", total = { sum = "v" } } }, {
      { 0, k = "b", v = 1 }, { 59.999, k = "b", v = 2 }, { 30, k = "a", v = 4 }, { 60, k = "a", v = 8 },
    })
    local first, second, third = "2024-12-02T12:00:00.000Z", "2024-12-02T12:01:00.000Z", "2024-12-02T12:02:00.000Z"
    assert.same({
      { k = "a", n = 1, total = 4, _time = START, window_start = first, window_end = second },
      { k = "b", n = 2, total = 3, _time = START, window_start = first, window_end = second },
      { k = "a", n = 1, total = 8, _time = START + 60000, window_start = second, window_end = third },
    }, results)
  end)

  it("keeps keys apart that differ only in kind or in where they are cut", function()
    local results = run({ by = { "a", "b" } }, {
      { 0, a = "x", b = "yz" }, { 0, a = "xy", b = "z" }, { 0, a = 1 }, { 0, a = "1" }, { 0, b = "1" },
      { 0, a = false }, { 0, a = json.null }, { 0 }, { 0, a = { 1, 2 } }, { 0, a = { 1, 2 } },
    })
    assert.equal(9, #results)
    table.sort(results, function(a, b)
      return a.count > b.count
    end)
    assert.same({ { 1, 2 }, 2 }, { results[1].a, results[1].count })
  end)

  it("counts an event in every sliding window that holds it", function()
    assert.same({ [-40] = 1, [-20] = 2, [0] = 2, [20] = 1 }, counts((run({ slide = "20s" }, { 0, 39 }))))
  end)

  it("leaves missing values out of every aggregate", function()
    local result = one({
      all = "count", some = { count = "v" }, sum = { sum = "v" }, min = { min = "v" }, max = { max = "v" },
      mean = { mean = "v" }, none = { mean = "w" }, median = { percentile = "v", at = 50 },
    }, { 4, '"-"', "null", '" 2.5"', -2, '""' })
    assert.same(
      { 6, 5, 4.5, -2, 4, 1.5, 2.5 },
      { result.all, result.some, result.sum, result.min, result.max, result.mean, result.median }
    )
    assert.is_nil(result.none)
  end)

  it("adds integers exactly beyond 2^53", function()
    local function total(values)
      return json.encode(one({ total = { sum = "v" } }, values).total)
    end
    assert.equal("9007199254740993", total { "9007199254740991", 1, 1 })
    assert.equal("9223372036854775807", total { "9223372036854775806", 5, -4 })
    assert.equal("-9007199254740995", total { '"-9007199254740993"', -2 })
    assert.equal("3", total { "9007199254740993", "-9007199254740990" })
    assert.equal(2 ^ 64, tonumber(total { "9223372036854775807", "9223372036854775807" }))
  end)

  it("counts an event with a value that is no number in nothing", function()
    local result, letters = one({ all = "count", total = { sum = "v" } }, { 1, '"many"', '"nan"', "true" })
    assert.same({ 1, 1, 3 }, { result.all, result.total, #letters })
    assert.matches('the field "v" must be .* not "many"', letters[1].reason)
  end)

  it("counts distinct values exactly up to 512, and then within a few percent", function()
    local function distinct(count)
      return one({ n = { distinct = "v" } }, range(2 * count, function(i)
        return ('"user%d"'):format(i % count)
      end)).n
    end
    assert.equal(512, distinct(512))
    for _, count in ipairs { 600, 10000, 60000 } do
      assert.near(count, distinct(count), count * 0.05)
    end
  end)

  it("gives percentiles exactly up to 512 values, and then within one percent", function()
    local wanted = { low = { percentile = "v", at = 10 }, high = { percentile = "v", at = 99 } }
    local few = one(wanted, range(500))
    assert.same({ 50, 495 }, { few.low, few.high })
    local many = one(wanted, range(20000, function(i)
      return i * 7919 % 20000 - 4999
    end))
    assert.near(-3000, many.low, 30)
    assert.near(14800, many.high, 148)
  end)

  it("makes results of the user's own reduce function", function()
    local results, letters = run({
      reduce = function(result, e)
        local name = assert(e.name, "no name")
        result[name] = e.value
      end,
    }, { { 0, name = "cpu", value = 3 }, { 1 }, { 2, name = "disk", value = { 7 } } })
    assert.same({ 1, 3, { 7 } }, { #results, results[1].cpu, results[1].disk })
    assert.matches("no name", letters[1].reason)
  end)

  it("refuses what a reduce function could not save", function()
    local results, letters = run({
      reduce = function(result)
        result.f = print
      end,
    }, { 0 })
    assert.same({}, results)
    assert.matches("reduce may keep only", letters[1].reason)
  end)

  it("takes events within the lateness, and sends later ones to dead letters", function()
    local results, letters = run({ lateness = "10s" }, { 0, 69, 69, 69, 59, 70, 70, 70, 58 })
    assert.same({ [0] = 2, [60] = 6 }, counts(results))
    assert.equal(1, #letters)
    assert.matches("12:00:58.000Z is late: its window, which ends at 2024%-12%-02T12:01:00", letters[1].reason)
  end)

  it("sends an event whose time is unknown to dead letters", function()
    local results, letters = run({}, { '{"t":"soon"}', 0 })
    assert.same({ [0] = 1 }, counts(results))
    assert.matches("time is unknown.*soon", letters[1].reason)
  end)

  it("is not misled by wild timestamps in an old log", function()
    local start = START - 10 * YEAR * 1000
    local results, letters = run({}, { 5 * YEAR, 0, 1, 2, 5 * YEAR, 5 * YEAR, 3, 4 }, start)
    assert.same({ { [0] = 5, [5 * YEAR] = 3 }, {} }, { counts(results, start), letters })
  end)

  it("lets no number of timestamps from the future close a window", function()
    local results, letters = run({}, { -600, -600, -600, 60, 61, 62, 63, -599, 2 * 86400 }, NOW)
    assert.same({ [-600] = 4, [60] = 4 }, counts(results, NOW))
    assert.equal(1, #letters)
    assert.matches("further in the future than max_ahead", letters[1].reason)
  end)

  for bound, limit in pairs { max_groups = 100, max_size = "4KB" } do
    it("emits early at " .. bound .. ", and the totals still add up", function()
      local results, letters = run({ by = "k", [bound] = limit }, range(30000, function(i)
        return { 0, k = i % 500 }
      end))
      local total = 0
      for _, result in ipairs(results) do
        total = total + result.count
        assert.is_true(result.partial)
      end
      assert.same({ 30000, {} }, { total, letters })
    end)
  end

  it("explains options that cannot work", function()
    local function refused(message, options)
      options.size = "1m"
      assert.error_matches(function()
        transform.window(options)
      end, message, 1, true)
    end
    refused("slide must not be longer", { slide = "2m" })
    refused("over 120 windows", { slide = "1ms" })
    refused("one function and its field", { aggregate = { x = { sum = "a", max = "a" } } })
    refused("percentile and at go together", { aggregate = { x = { percentile = "a" } } })
    refused("that name is taken", { by = "x", aggregate = { x = "count" } })
  end)
end)

describe("what a window's reduce makes", function()
  it("has fields named by the digits of its numeric keys", function()
    local results = run({ reduce = function(r, e) r[e.v] = (r[e.v] or 0) + 1 end },
      { { 0, v = 200 }, { 1, v = 200 }, { 2, v = 1.5 }, { 70, v = "cpu" } })
    assert.same({ 2, 1, 1 }, { results[1]["200"], results[1]["1.5"], results[2].cpu })
  end)

  it("never blocks a later result", function()
    for _, key in ipairs { "_offset", "_peer", "_raw", "_time", {} } do
      local results = run({ reduce = function(r, e) r.n, r[e.bad and key or "ok"] = 1, 7 end },
        { { 0, bad = true }, 70 })
      assert.same({ 1, 7 }, { results[1].n, results[2].ok })
      assert.matches("left out", results[1]._error)
    end
  end)

  it("is as before after a throw, whether it is small or large, in every window", function()
    for _, count in ipairs { 6, 900 } do
      local rows = {}
      for i = 1, count do
        rows[i] = { 0, id = "id" .. i, v = i % 3 ~= 0 and 1 or nil }
      end
      local results, letters = run({ slide = "30s", reduce = function(r, e)
        r.ids = r.ids or json.array()
        table.insert(r.ids, e.id)
        r.total = (r.total or 0) + e.v
      end }, rows)
      assert.same({ 2, count / 3 }, { #results, #letters })
      for _, result in ipairs(results) do
        assert.same({ count * 2 / 3, count * 2 / 3 }, { #result.ids, result.total })
      end
    end
  end)

  it("is undone in the first window when it throws in the second", function()
    local results, letters = run({ slide = "30s", aggregate = { count = "count" }, reduce = function(r)
      r.n = (r.n or 0) + 1
      assert(r.n < 3)
    end }, { 0, 30, 31 })
    assert.equal(1, #letters)
    assert.same({ 1, 2, 1 }, { results[1].n, results[2].n, results[3].n })
    assert.same({ [-30] = 1, [0] = 2, [30] = 1 }, counts(results))
  end)
end)

describe("a window in a zone", function()
  local function bounds(options, start, rows)
    local shown = {}
    for i, result in ipairs((run(options, rows, start))) do
      shown[i] = ("%s %s %d"):format(result.window_start:sub(9, 16), result.window_end:sub(9, 16), result.count)
    end
    return shown
  end
  local MARCH_30, OCTOBER_27, HOUR = 1711756800000, 1729987200000, 3600

  it("runs from midnight to midnight", function()
    assert.same({ "30T00:00 31T00:00 1", "31T00:00 01T00:00 1" },
      bounds({ size = "1d", zone = "Asia/Shanghai" }, MARCH_30, { 16 * HOUR - 1, 16 * HOUR }))
  end)

  it("has a short day and a repeated hour when the clock changes", function()
    assert.same({ "31T00:00 01T00:00 2", "01T00:00 02T00:00 1" },
      bounds({ size = "1d", zone = "Europe/Amsterdam" }, MARCH_30, { 23 * HOUR, 46 * HOUR - 1, 46 * HOUR }))
    assert.same({ "27T02:00 27T02:00 1", "27T02:00 27T03:00 1" },
      bounds({ size = "1h", zone = "Europe/Amsterdam" }, OCTOBER_27, { 0, HOUR }))
    assert.same({ "30T05:00 30T06:00 1" }, bounds({ size = "1h", zone = "Asia/Kolkata" }, MARCH_30, { 0 }))
  end)

  it("refuses a size that a change of the clock would cut, and names a miswritten zone", function()
    assert.error_matches(function() transform.window { size = "90m", zone = "UTC" } end, "whole hours")
    assert.error_matches(function() transform.window { size = "1d", zone = "asia/shanghai" } end, "Asia/Shanghai")
  end)
end)

describe("a window's inputs", function()
  it("may be nested", function()
    local results = run({ by = "/a/u", aggregate = { total = { sum = "a.n.1" } } },
      { { 0, a = { u = "x", n = { 0, 2 } } }, { 1, a = { u = "y", n = { 0, 5 } } } })
    assert.same({ "x", 2, "y", 5 }, { results[1]["/a/u"], results[1].total, results[2]["/a/u"], results[2].total })
  end)

  it("are not numbers when they are hexadecimal or binary text", function()
    local results, letters = run({ aggregate = { total = { sum = "v" } } },
      { { 0, v = "0x10" }, { 0, v = "0b1" }, { 0, v = "1e1" } })
    assert.same({ 10, 2 }, { results[1].total, #letters })
  end)
end)
