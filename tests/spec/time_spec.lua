local time = require "runnel.time"

local MS = 1709647629000 -- 2024-03-05T14:07:09Z

describe("runnel.time", function()
  it("reads ISO 8601 and epoch numbers with no format", function()
    for text, ms in pairs {
      ["2024-03-05T14:07:09Z"] = MS,
      ["2024-03-05 15:07:09,25+01:00"] = MS + 250,
      ["2024-03-05 09:07:09.0005 -0500"] = MS + 0.5,
      ["2024/03/05 14:07:09 UTC"] = MS,
      ["20240305T140709Z"] = MS,
      ["2024-03-05T14:07"] = MS - 9000,
      ["20240305140709"] = MS,
      ["20240305140709250"] = MS + 250,
      ["202403051407"] = MS - 9000,
      ["20240305"] = 1709596800000,
      ["1709647629"] = MS,
      ["1709647629.25"] = MS + 250,
      [" 1709647629250 "] = MS + 250,
      ["1709647629250000"] = MS + 250,
      ["1709647629250000000"] = MS + 250,
      ["1.70964762925E12"] = MS + 250,
      [1709647629250] = MS + 250,
    } do
      assert.equal(ms, time.parse(text, nil, "UTC"), text)
    end
  end)

  it("reads directives, Java patterns and named formats", function()
    for _, case in ipairs {
      { "05/Mar/2024:15:07:09 +0100", "%d/%b/%Y:%H:%M:%S %z" },
      { "Tue MARCH  5 2:07:09 pm 24", "%a %B %e %l:%M:%S %p %y" },
      { "2024 065 14:07:09,000", "%Y %j %T.%f" },
      { "Tue, 05 Mar 2024 16:07:09 GMT+02:00", "EEE, dd MMM yyyy HH:mm:ss z" },
      { "2024-03-05T14:07:09.000Z o'clock", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX 'o''clock'" },
      { "20240305140709000", "yyyyMMddHHmmssSSS" },
      { "1709647629.000", "%s.%f" },
      { "1709647629000000", "epoch_us" },
    } do
      assert.equal(MS, time.parse(case[1], case[2], "UTC"), case[2])
    end
    assert.equal(5, time.parse("5", "epoch_ms"))
  end)

  it("returns nil and a reason for what is not a time", function()
    for _, text in ipairs {
      "",
      "soon",
      "2024",
      "2023-02-29",
      "2024-00-10",
      "2024-03-05T24:00:00Z",
      "2024-03-05T14:07:09 and more",
      "2024-03-05 14:07:09 CST",
      "9999-01-01",
      "99999999999999999999",
    } do
      local ms, reason = time.parse(text, nil, "UTC")
      assert.is_nil(ms, text)
      assert.matches("is not a time", reason)
    end
  end)

  it("tells a repeated hour's readings apart by the zone's own abbreviations", function()
    local summer = time.parse("2024-10-27 02:30 CEST", "%F %R %Z", "Europe/Amsterdam")
    assert.equal("2024-10-27T00:30:00.000Z", time.format(summer))
    assert.equal(summer + 3600000, time.parse("2024-10-27 02:30 CET", "%F %R %Z", "Europe/Amsterdam"))
  end)

  it("formats in UTC or a zone", function()
    assert.equal("2024-03-05T14:07:09.250Z", time.format(MS + 250))
    assert.equal("2024-03-05T19:37:09.000+05:30", time.format(MS, nil, "Asia/Kolkata"))
    assert.equal("5 Mar 24 03:07:09.250 PM CET", time.format(MS + 250, "d MMM yy hh:mm:ss.SSS a z", "Europe/Paris"))
    assert.equal("1969-12-31 23:59:59.999 -1", time.format(-1, "%F %T.%L %t"))
    assert.equal(("2024"):rep(100), time.format(MS, ("%Y"):rep(100)))
  end)

  it("tells the time in milliseconds", function()
    local before = os.time()
    local now = time.now()
    assert.is_true(now >= before * 1000 and now < (os.time() + 2) * 1000)
  end)

  it("raises for a bad format, zone or argument", function()
    for message, misuse in pairs {
      ['no meaning for "%%Q"'] = { time.parse, "x", "%Q" },
      ['no meaning for "T"'] = { time.parse, "x", "yyyy-MM-ddTHH" },
      ["D is the day of the year"] = { time.parse, "x", "YYYY-MM-DD" },
      ['no time zone "Europe/Atlantis"'] = { time.format, 0, "%Y", "Europe/Atlantis" },
      ["must be milliseconds"] = { time.format, 0 / 0 },
    } do
      local _, raised = pcall(function()
        misuse[1](unpack(misuse, 2))
      end)
      assert.matches("time_spec.lua:%d+: .*" .. message, raised)
    end
  end)
end)
