"""The loop around a user's function, and all that it does to an event, stays in machine code."""

import pytest

COUNT = 100000  # measured, after as many to warm up

# A count hook fires only in the interpreter, so it measures what was not compiled.
PIPELINE = """local state, event = require "runnel.state", require "runnel.event"
  local find, sub, owners, seen, interpreted = string.find, string.sub, { b = "shop" }, 0, 0
  source.tail { paths = "in.log" }
    :pipe(parse.split { delimiter = ",", names = { "n", "host", "level" },
                        types = { n = "integer" } })
    :pipe(function(e)
      seen = seen + 1
      if seen == %d then debug.sethook(function() interpreted = interpreted + 100 end, "", 100)
      elseif seen == %d then debug.sethook(); print("interpreted", interpreted) end
    end)
    :%s:to(sink.null())"""

STEPS = {
    "fields": """pipe(function(e)
      if e.level == "DEBUG" then return false end
      e.customer = owners[e.host]; e.n = e.n + 1; e.odd = e.n % 2 == 1; e.level = nil
    end)""",
    "text": """pipe(function(e)
      local s, p = e._raw, 1
      for _ = 1, 2 do
        local q = find(s, ",", p, true)
        e.last, p = sub(s, p, q - 1), q + 1
      end
      e._time, e._raw = e._time + e._offset, nil
    end)""",
    "filter": 'filter(function(e) return e.level ~= "DEBUG" end)',
    "state": "pipe(function(e) e.count = state.add(e.host) end)",
}


def instructions_per_event(app, step):
    app.write("in.log", "".join(
        f"{n},{'abc'[n % 3]},{'INFO' if n % 7 else 'DEBUG'}\n" for n in range(2 * COUNT)))
    app.pipeline(PIPELINE % (COUNT, 2 * COUNT, step))
    return int(app.once().stderr.split("interpreted")[1].split()[0]) / COUNT


@pytest.mark.parametrize("name", STEPS)
def test_an_ordinary_function_runs_compiled(app, name):
    assert instructions_per_event(app, STEPS[name]) < 2


def test_the_measure_notices_a_function_that_does_not(app):
    step = "pipe((function(f) jit.off(f); return f end)(function(e) e.copy = e.host end))"
    assert instructions_per_event(app, step) > 10
