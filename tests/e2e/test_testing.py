"""runnel test, as a user's specs meet it."""

import os

from harness import PRELUDE

SPEC = """local testing, parse = require "runnel.testing", require "runnel.parse"
describe("the shop", function()
  it("parses with a fixed clock", function()
    local events, letters = testing.step({ parse.json(), require "tag" }, { '{"a":[1]}', '{}' },
      { now = 5000, fields = { site = "x" } })
    assert.same({ { site = "x", a = { 1 }, tag = 1, _time = 5000, _raw = '{"a":[1]}' } }, events)
    assert.matches("tag.lua:1: ", letters[1].reason)
  end)
  it("frames a sample and says where each event goes", function()
    local out, letters = testing.pipeline("pipeline.lua", { tail = { file = "sample.txt" } })
    assert.same({}, letters)
    assert.same({}, out.null)
    assert.same({ "one\\n two", "three" }, { out.directory[1]._raw, out.directory[2]._raw })
    assert.equal("out/%s/2025-01-01", out.directory[1]._path)
  end)
  it("names a source that is not there", function()
    assert.error_matches(function() testing.pipeline("pipeline.lua", { other = {} }) end, "other")
  end)
end)"""


def test_specs_are_found_run_and_can_fail(app):
    app.write("shop/tag.lua", "return function(e) e.tag = e.a[1] end")
    app.write("shop/sample.txt", "one\n two\nthree\n")
    app.write("shop/pipeline.lua", PRELUDE + """
      local all = source.tail { paths = "*.log", fields = { site = "a" },
        multiline = { start = "^[^ ]" } }
      all:to(sink.directory { path = "out/%{site}/%Y-%m-%d" })
      all:filter(function() end):to(sink.null())""")
    app.write("shop/shop_spec.lua", SPEC % "a")
    assert "3 successes / 0 failures / 0 errors" in app.cli("test").stdout
    app.write("shop/shop_spec.lua", SPEC % "b")
    assert "2 successes / 1 failure" in app.cli("test", "shop/shop_spec.lua", status=1).stdout
    assert sorted(os.listdir(app / "shop")) == [
        "pipeline.lua", "sample.txt", "shop_spec.lua", "tag.lua"]
