"""runnel.metrics, as `runnel status` shows it."""

import pytest
from harness import wait_for

PIPELINE = """local metrics = require "runnel.metrics"
local bytes = metrics.counter { name = "bytes" }
local lines = metrics.counter { name = "lines", label = "text" }
local last = metrics.gauge { name = "last" }
source.tail { paths = "in.log" }:pipe(function(e)
  bytes:add(#e._raw)
  lines:inc(e._raw)
  last:set(-#e._raw / 2)
  e.seen = lines:get(e._raw)
end):to(sink.file { path = "out" })
"""


def test_metrics_show_in_the_status_and_survive_a_reload(app):
    app.write("in.log", "a\nbb\n")
    app.pipeline(PIPELINE)
    app.start()
    app.wait_for_lines("out", 2)
    app.pipeline(PIPELINE + "-- edited")
    wait_for(lambda: app.status()["reloads"] > 0, "the reload")
    app.append("in.log", "a\n")
    app.wait_for_lines("out", 3)
    assert [event["seen"] for event in app.events("out")] == [1, 1, 2]
    assert app.status()["metrics"] == [
        {"name": "bytes", "kind": "counter", "value": 4},
        {"name": "lines", "kind": "counter", "label": "text", "values": {"a": 2, "bb": 1}},
        {"name": "last", "kind": "gauge", "value": -0.5},
    ]
    shown = "counter bytes  4\ncounter lines  by text\n  a  2\n  bb  1\ngauge last  -0.5\n"
    assert shown in app.cli("status").stdout


def test_labels_are_bounded_in_number_and_length_and_the_total_stays_right(app):
    numbers = "".join(f"{n}\n" for n in range(5000)).encode()
    app.write("in.log", b"x" * 300 + b"\n\xff\n\xfe\n" + numbers + b"0\n")
    app.pipeline(PIPELINE)
    app.start()
    app.wait_for_lines("out", 5004)
    values = app.status()["metrics"][1]["values"]
    assert (len(values), sum(values.values())) == (1001, 5004)
    assert (values["x" * 255], values["\ufffd"], values["0"], values["(other)"]) == (1, 2, 2, 4002)
    assert "and 991 more" in app.cli("status").stdout


@pytest.mark.parametrize("code, message", [
    ('m.counter { name = "a b" }', "name must start with a letter"),
    ('m.counter { name = "a" }; m.gauge { name = "a" }', "already a counter with no label"),
    ('m.counter { name = "a" }:add(-1)', "can only rise"),
    ('m.counter { name = "a" }:set(1)', "cannot be set"),
    ('m.counter { name = "a" }:inc("x")', "has no label"),
    ('m.gauge { name = "a" }:set(0/0)', "finite number"),
    ('for i = 1, 257 do m.gauge { name = "g" .. i } end', "has had 256 metrics"),
])
def test_a_misused_metric_says_what_is_wrong(app, code, message):
    app.pipeline(f'local m = require "runnel.metrics"; {code}; source.stdin():to(sink.null())')
    assert message in app.cli("check", "pipeline.lua", status=2).stderr
