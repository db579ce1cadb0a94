local json = require "runnel.json"
local parse = require "runnel.parse"
local testing = require "runnel.testing"
local transform = require "runnel.transform"

local function column(events, field)
  local values = {}
  for i, e in ipairs(events) do
    values[i] = e[field] or false
  end
  return values
end

---Each line is "SECONDS KEY".
local function keyed(step, lines)
  local read = parse.regex { pattern = [[^(?<t>\d+)(?: (?<k>.+))?$]], types = { t = "time" }, zone = "UTC",
    time_format = "epoch_s" }
  return (testing.step({ read, step }, lines))
end

describe("transform.throttle", function()
  it("passes the first events of each key and period, and tells how many it dropped", function()
    local events = keyed(transform.throttle { by = "k", limit = 2 }, { "0 a", "1 a", "2 a", "3 b", "4 a", "60 a" })
    assert.same({ "0 a", "1 a", "3 b", "60 a" }, column(events, "_raw"))
    assert.same({ false, false, false, 2 }, column(events, "throttled"))
  end)

  it("gives no extra room to events out of order around a boundary", function()
    local events = keyed(transform.throttle { limit = 1 }, { "59", "60", "58", "61", "57" })
    assert.same({ "59", "60" }, column(events, "_raw"))
  end)

  it("can go by the clock", function()
    assert.equal(1, #keyed(transform.throttle { limit = 1, time = "clock" }, { "0", "600" }))
  end)
end)

describe("transform.dedupe", function()
  it("drops repeated text, however long", function()
    local long = ("x"):rep(100)
    local events = testing.step(transform.dedupe(), { "a", long .. 1, "a", long .. 2, long .. 1 })
    assert.same({ "a", long .. 1, long .. 2 }, column(events, "_raw"))
  end)

  it("passes a repeat once `within` has gone by, and every event with no key", function()
    local events = keyed(transform.dedupe { by = "k", within = "10s" }, { "0 a", "9 a", "10 a", "19 a", "20", "20" })
    assert.same({ "0 a", "10 a", "20", "20" }, column(events, "_raw"))
  end)

  it("forgets the keys used longest ago at max_keys", function()
    local lines = { "old", "hot", "a", "hot", "b", "hot", "c", "hot", "d", "hot", "old" }
    local events = testing.step(transform.dedupe { max_keys = 4 }, lines)
    assert.same({ "old", "hot", "a", "b", "c", "d", "old" }, column(events, "_raw"))
  end)

  it("starts afresh in each test", function()
    local dedupe = transform.dedupe()
    assert.same({ 1, 1 }, { #testing.step(dedupe, { "a" }), #testing.step(dedupe, { "a" }) })
  end)
end)

describe("parse.csv", function()
  local function rows(options, lines)
    local events = testing.step(parse.csv(options), lines)
    for _, e in ipairs(events) do
      e._raw, e._time = nil, nil
    end
    return events
  end

  it("reads quoted delimiters, doubled quotes and empty values", function()
    assert.same(
      { { a = "x,y", b = 'say "hi"', c = "" }, { a = " kept ", b = '5" disk', c = '"' } },
      rows({ names = { "a", "b", "c" } }, { '"x,y","say ""hi""",', ' " kept " , 5" disk ,""""' })
    )
  end)

  it("names columns by the header row, past blank lines and comments", function()
    assert.same(
      { { id = 1, ["full name"] = "Ann", column_3 = "x", id_4 = "y" } },
      rows({ types = { id = "integer" }, comment = "#" }, {
        "", "# export", 'id, "full name",,id', "", "1,Ann,x,y", "# note", 'id, "full name",,id',
      })
    )
  end)

  it("skips the header when names are given too, and keeps empty columns between tabs", function()
    local options = { names = { "a", false, "c" }, header = true, delimiter = "\t" }
    assert.same({ { a = "", c = "3" } }, rows(options, { "x\ty\tz", "\t\t3" }))
  end)

  it("sets the time from a column", function()
    local csv = parse.csv { types = { _time = "time" }, zone = "+01:00" }
    assert.equal(1709644029000, testing.step(csv, { "_time,_raw", "2024-03-05 14:07:09,x" })[1]._time)
  end)

  it("says what is wrong with a row", function()
    assert.same({
      { _error = 'parse.csv: found 1 columns, but the header row "a,b" has 2' },
      { _error = 'parse.csv: found 3 columns, but the header row "a,b" has 2' },
      { _error = 'parse.csv: b must be an integer, not "x"' },
      { _error = "parse.csv: column 1 has text after its closing quote; a quote inside a value must be doubled" },
    }, rows({ types = { b = "integer" } }, { "a,b", "1", "1,2,3", "1,x", '"a"b",1' }))
    assert.matches("column 2 has a quote that is not closed.*multiline", rows({}, { "a,b", '1,"x""' })[1]._error)
    assert.matches('types has "b", which is not in', rows({ types = { b = "float" } }, { "a,B", "1,2" })[1]._error)
    assert.matches("expected 1 columns, but found 2", rows({ names = "a" }, { "1,2" })[1]._error)
    assert.matches('holds ";"; set delimiter', rows({}, { "a;b", "1;2" })[1]._error)
    assert.matches("bare carriage return", rows({}, { "a,b\r1,2" })[1]._error)
    assert.matches("over 2000 columns", rows({}, { (","):rep(3000), "1" })[1]._error)
  end)
end)

describe("parse.container", function()
  local AT = 1709647620000

  local function cri(second, stream, tag, text)
    return ("2024-03-05T14:07:%02d.000000000Z %s %s %s"):format(second, stream, tag, text)
  end

  local function docker(second, stream, tag, text)
    local log = json.encode(text .. (tag == "F" and "\n" or ""))
    return ('{"log":%s,"stream":"%s","time":"2024-03-05T14:07:%02dZ"}'):format(log, stream, second)
  end

  for format, wrap in pairs { CRI = cri, Docker = docker } do
    local function run(options, records)
      local lines, seen = {}, {}
      for i, record in ipairs(records) do
        lines[i] = wrap(i, unpack(record))
      end
      for i, e in ipairs((testing.step(parse.container(options), lines))) do
        seen[i] = { (e._time - AT) / 1000, e.stream, e._raw, e._error and e._error:match "max_size" or e._error }
      end
      return seen
    end

    it("unwraps any text from " .. format, function()
      for _, text in ipairs { "plain", "", " a  b ", 'q"\\n","stream":"stdout","time":"', "é\t\\" } do
        assert.same({ { 1, "stderr", text } }, run({}, { { "stderr", "F", text } }))
      end
    end)

    it("joins the fragments of each stream from " .. format .. ", at the first one's time", function()
      assert.same(
        { { 2, "stderr", "other" }, { 1, "stdout", "abc" } },
        run({}, { { "stdout", "P", "a" }, { "stderr", "F", "other" }, { "stdout", "P", "b" }, { "stdout", "F", "c" } })
      )
    end)

    it("applies multiline to whole lines from " .. format, function()
      assert.same(
        { { 1, "stdout", "E one\n at E x" }, { 4, "stderr", "E two" }, { 6, "stdout", "E three" } },
        run({ multiline = { start = "^E " } }, {
          { "stdout", "F", "E one" }, { "stdout", "P", " at " }, { "stdout", "F", "E x" },
          { "stderr", "F", "E two" }, { "stdout", "F", "" }, { "stdout", "F", "E three" },
        })
      )
    end)

    it("marks what it cuts or cannot finish from " .. format, function()
      assert.same({
        { 1, "stdout", "aaabbb", "max_size" },
        { 3, "stdout", "c", "parse.container: the rest of this line did not arrive" },
      }, run({ max_size = "5B" }, { { "stdout", "P", "aaa" }, { "stdout", "P", "bbb" }, { "stdout", "P", "c" } }))
    end)
  end

  it("joins by continues, by a terminator, and up to max_lines", function()
    local function joined(multiline)
      local lines = {}
      for i, text in ipairs { "a", " b;", " c", "d;" } do
        lines[i] = cri(i, "stdout", "F", text)
      end
      return column(testing.step(parse.container { multiline = multiline }, lines), "_raw")
    end
    assert.same({ "a| b;| c", "d;" }, joined { continues = "^ ", join = "|" })
    assert.same({ "a\n b;", " c\nd;" }, joined { terminator = ";" })
    assert.same({ "a\n b;\n c", "d;" }, joined { start = "^never", max_lines = 3 })
  end)

  it("reads Docker's records with attributes, and leaves the text to the next parser", function()
    local line = [[{"log":"{\"n\":1}\r\n","stream":"stdout","attrs":{"tag":"x"},"time":"2024-03-05T14:07:00Z"}]]
    local events = testing.step({ parse.container(), parse.json() }, { line })
    assert.same({ { _raw = '{"n":1}', _time = AT, stream = "stdout", n = 1 } }, events)
  end)

  it("passes other lines on with an error", function()
    local lines = { "hello there", '{"log":1}', "soon stdout F x", cri(0, "stdout", "Fine", "x") }
    local events = testing.step(parse.container(), lines)
    assert.same(lines, column(events, "_raw"))
    for _, e in ipairs(events) do
      assert.matches("neither CRI", e._error)
    end
  end)
end)
