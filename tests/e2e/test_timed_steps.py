"""Steps that run by the clock, and steps that are chosen for each event."""

from harness import wait_for

# Counts events in Lua, saves the count between batches, and reports it at the given moments.
COUNTING = """local step, state = require "runnel.step", require "runnel.state"
  local unsaved = 0
  source.tail { paths = "*.log", fields = { site = "a" } }:pipe(step.timed {
    each = function() unsaved = unsaved + 1; return false end,
    after = function(emit, moment)
      local count = state.add("count", unsaved)
      unsaved = 0
      if %s then emit { count = count, reason = moment.reason } end
    end,
  }):to(sink.file { path = "out", format = format.json { timestamp = false } })"""


def test_a_timed_step_runs_without_traffic_and_is_told_of_a_stop_and_of_the_end(app):
    app.write("in.log", "a\nb\n")
    app.pipeline(COUNTING % 'moment.reason ~= "batch"')
    app.start()
    wait_for(lambda: app.events("out").count({"count": 2, "reason": "tick"}) >= 2)
    app.stop()
    assert app.events("out")[-1] == {"count": 2, "reason": "stop"}
    app.append("in.log", "c\n")
    app.once()
    assert app.events("out")[-1] == {"count": 3, "reason": "end"}


def test_a_timed_step_knows_when_an_input_has_not_been_heard_from(app):
    for name in "abc":
        app.write(f"{name}.log", "x\n")
    app.pipeline(COUNTING % 'moment.reason == "batch" and not moment.unheard')
    app.once()
    assert app.events("out") == [{"count": 3, "reason": "batch"}]


def test_what_a_timed_step_kept_goes_on_with_its_own_file(app):
    app.write("in.log", "a\n")
    app.pipeline("""source.tail { paths = "in.log" }:pipe(require("runnel.step").timed {
      each = function() end,
      after = function(emit, moment)
        if moment.reason ~= "batch" then return end
        emit { _file = "x", n = 1 }; emit { _file = "y", n = 2 }
      end,
    }):pipe(function(e) e.from = e._file:match "[^/]*$" end)
      :to(sink.file { path = "out", format = format.json { timestamp = false } })""")
    app.once()
    assert app.events("out") == [
        {"from": "in.log", "message": "a"}, {"n": 1, "from": "x"}, {"n": 2, "from": "y"}]


def test_a_throw_between_batches_is_logged_and_costs_no_event(app):
    app.write("in.log", "a\n")
    app.pipeline("""source.tail { paths = "in.log" }:pipe(require("runnel.step").timed {
      each = function() end, after = function(emit) emit { a = 1 }; error("no") end,
    }):to(sink.file { path = "out" })""")
    assert "pipeline.lua:2: no" in app.once().stderr
    assert [e["message"] for e in app.events("out")] == ["a"]


CHOOSING = """source.tail { paths = "in.log" }
  :pipe(require("runnel.step").choose(function(e) return e._raw:sub(1, 1) end, {
    ["{"] = { parse.json(), function(e) assert(%s); e._raw = "json " .. e.n end },
    d = function() return false end,
    e = function(e, emit) emit { _raw = "emitted" } end,
  })):to(sink.file { path = "out", format = format.text() })"""


def test_chosen_steps_keep_the_order_and_a_replay_finds_its_choice(app):
    app.write("in.log", '{"n":1}\nplain\ndrop\ne\n{"n":2}\n{"n":3}\nlast\n')
    app.pipeline(CHOOSING % "e.n ~= 2")
    assert "read 7, emitted 1, delivered 6, filtered 1, dead 1" in app.once(status=3).stderr
    assert app.lines("out") == ["json 1", "plain", "e", "emitted", "json 3", "last"]
    app.pipeline(CHOOSING % "true")
    app.cli("dead-letters", "replay")
    assert app.lines("out")[-1] == "json 2"
