"""A function that throws, never returns or eats memory costs one event."""

import pytest
from harness import wait_for

COUNT = 30000
BAD = "12345"
LINES = [f"{n}" for n in range(COUNT)]
GOOD = [line for line in LINES if line != BAD]

MISBEHAVIOURS = {
    "throws": ("error('no')", "no"),
    "throws a table": ("error({ message = 'no' })", "no"),
    "indexes nil": ("e.x = e.absent.y", "absent"),
    "stores a cycle": ("local t = {}; t.t = t; e.t = t", "contains itself"),
    "stores a function": ("e.f = print", "a function cannot be stored"),
    "uses an old event": ("e.x = first._raw", "earlier call"),
    "exits": ("os.exit(1)", "os.exit"),
    "recurses": ("local function f() return 1 + f() end; f()", "stack overflow"),
    "loops": ("while true do end", "did not return within 1 s"),
    "loops in pcall": ("while true do pcall(function() while true do end end) end", "did not"),
    "backtracks": ("('a'):rep(100):find(('a*'):rep(20) .. 'b')", "did not return"),
    "emits for ever": ("while true do emit { a = 'b' } end", "64 MiB"),
    "sets for ever": ("while true do e.a = e._raw:rep(1000) end", "64 MiB"),
    "names for ever": ("for i = 1, 1e9 do e[('k'):rep(9999) .. i] = 1 end", "64 MiB"),
    "remembers for ever": ("for i = 1, 1e15 do state.set(i, 1) end", "runnel.state"),
    "returns a table": ("return { a = 1 }", "returned a table"),
    "eats memory": ("local t = {}; for i = 1, 1e9 do t[i] = ('x'):rep(999) .. i end", "memory"),
    "doubles a string": ("local s = 'x'; while true do s = s .. s end", "memory"),
    "keeps memory": ("for i = 1, 1e9 do kept[i] = ('x'):rep(999) .. i end", "memory"),
}


def pipeline(action, timeout="1s", origin='source.tail { paths = "in.log" }'):
    limits = f'script_timeout = "{timeout}", script_memory = "32MiB"'
    return f"""require("runnel.engine").configure {{ {limits} }}
      local state, kept, first = require "runnel.state", {{}}, nil
      local all = {origin}:pipe(function(e, emit)
        first = first or e; e.seen = state.add("seen"); e.line = e._raw
        if e._raw == "{BAD}" then emit {{ line = "unwanted" }}; {action} end
      end)
      all:to(sink.file {{ path = "out" }})
      all:pipe(function(e) e._raw = e.line end):to(sink.stdout {{ format = format.text() }})"""


def check_only_the_bad_event_is_missing(app, reason):
    events = app.events("out")
    assert [e["line"] for e in events] == GOOD
    assert [e["seen"] for e in events] == list(range(1, COUNT))
    [letter] = app.dead_letters()
    assert (letter["raw"], letter["fields"]) == (BAD, {})
    assert letter["reason"].startswith(("pipeline.lua:3: ", "pipeline.lua:5: "))
    assert reason in letter["reason"] and "traceback" not in letter["reason"]


@pytest.mark.parametrize("name", MISBEHAVIOURS)
def test_a_misbehaving_function_costs_that_one_event(app, name):
    action, reason = MISBEHAVIOURS[name]
    app.write("in.log", "".join(f"{line}\n" for line in LINES))
    app.pipeline(pipeline(action, "1s" if "did not" in reason else "1m"))
    result = app.once(status=3)
    check_only_the_bad_event_is_missing(app, reason)
    assert result.stdout.split() == GOOD
    assert f"read {COUNT}, copied {COUNT - 1}, delivered {2 * COUNT - 2}, dead 1" in result.stderr


def test_input_that_cannot_be_read_again_survives_a_stuck_function(app):
    app.pipeline(pipeline("while true do end", origin="source.stdin()"))
    result = app.once(status=3, stdin="".join(f"{line}\n" for line in LINES).encode())
    check_only_the_bad_event_is_missing(app, "did not return")
    assert result.stdout.split() == GOOD


def test_several_stuck_events_in_one_batch_each_cost_only_themselves(app):
    app.write("in.log", "a\nloop 1\nb\nloop 2\nc\n")
    app.pipeline("""require("runnel.engine").configure { script_timeout = "500ms" }
      source.tail { paths = "in.log" }:pipe(function(e) while e._raw:find("loop") do end end)
        :to(sink.file { path = "out", format = format.text() })""")
    app.once(status=3)
    assert app.lines("out") == ["a", "b", "c"]
    assert [letter["raw"] for letter in app.dead_letters()] == ["loop 1", "loop 2"]


LOOPS = """require("runnel.engine").configure { script_timeout = "%s" }
  source.tail { paths = "in.log" }:pipe(function(e)
    if e._raw == "loop" then io.open("looping", "w"):close(); while true do end end
  end):to(sink.file { path = "out", format = format.text() })"""


def test_the_restart_keeps_the_running_version_whatever_is_on_disk(app):
    app.write("helper.lua", "return true")
    app.write("rule", "fine")
    app.pipeline('require "helper"; assert(io.lines("rule")() == "fine") ' + LOOPS % "500ms")
    app.start()
    (app / "helper.lua").unlink()
    app.write("rule", "broken")
    app.pipeline("this is not Lua")
    wait_for(lambda: "reload_error" in app.status())
    app.append("in.log", "a\nloop\nb\n")
    assert app.wait_for_lines("out", 2) == ["a", "b"]
    app.stop()


def test_a_rename_that_is_saved_while_a_function_is_stuck_takes_effect_after_the_restart(app):
    app.write("in.log", "a\nloop\nb\n")
    app.pipeline(LOOPS % "2s")
    app.start()
    wait_for((app / "looping").exists)
    app.pipeline((LOOPS % "2s").replace("paths =", 'name = "new", renamed_from = "tail", paths ='))
    app.wait_for_lines("out", 2)
    wait_for(lambda: '"name":"new"' in app.cli("status", "--json", status=None).stdout)
    app.append("in.log", "c\n")
    assert app.wait_for_lines("out", 3) == ["a", "b", "c"]


def test_a_stop_does_not_wait_for_a_stuck_function_and_loses_nothing(app):
    app.write("in.log", "a\nloop\nb\n")
    app.pipeline(LOOPS % "1h")
    app.start()
    wait_for((app / "looping").exists)
    app.stop()
    (app / "in.log").unlink()
    app.pipeline((LOOPS % "1h").replace('"loop"', '"fixed"'))
    app.once()
    assert app.lines("out") == ["a", "loop", "b"]


def test_garbage_from_earlier_events_is_not_held_against_a_later_one(app):
    app.write("in.log", "x\n" * 50)
    app.pipeline("""require("runnel.engine").configure { script_memory = "32MiB" }
      collectgarbage("setpause", 100000)
      source.tail { paths = "in.log" }
        :pipe(function(e) e.n = #(("x"):rep(4e6) .. e._offset) end):to(sink.null())""")
    assert "read 50, delivered 50" in app.once().stderr
