"""Options that name a field reach nested values."""
import pytest

LINES = '{"a":{"u":"x","l":[1,2],"p/q":"k=1"}}\n{"a":{"u":"y"}}\n{"a":{"u":"x"}}\n{"a":3}\n'


def through(app, step, text=LINES):
    app.write("in.log", text)
    app.pipeline(f"""local parsed = source.tail {{ paths = "in.log" }}:pipe(parse.json())
        parsed:pipe({step}):to(sink.file {{ name = "out", path = "out" }})
        parsed:to(sink.file {{ name = "whole", path = "whole" }})""")
    app.once()
    return app.events("out")


@pytest.mark.parametrize("name", ["/a/u", "a.u"])
@pytest.mark.parametrize("step, count", [
    ('transform.keep { field = "NAME", pattern = "x" }', 2),
    ('transform.drop { field = "NAME", pattern = "y" }', 3),
    ('transform.dedupe { by = "NAME" }', 3),
    ('transform.throttle { by = "NAME", limit = 1, per = "300d" }', 3),
    ('parse.by_type { by = "NAME", parsers = { x = "Drop" } }', 2),
])
def test_a_step_chooses_events_by_a_nested_value(app, name, step, count):
    assert len(through(app, step.replace("NAME", name))) == count


def test_remove_takes_out_nested_values_and_leaves_another_branch_whole(app):
    events = through(app, 'transform.remove { fields = { "a.u", "/a/l/0", "/a/p~1q", "/a/l/9" } }')
    assert [e["a"] for e in events] == [{"l": [2]}, {}, {}, 3]
    assert app.events("whole")[0]["a"] == {"u": "x", "l": [1, 2], "p/q": "k=1"}


def test_replace_changes_a_nested_value(app):
    events = through(app, 'transform.replace { field = "/a/u", pattern = "x", with = "z" }')
    assert [e["a"] for e in events[1:]] == [{"u": "y"}, {"u": "z"}, 3]


def test_a_parser_reads_a_nested_value(app):
    assert through(app, 'parse.logfmt { field = "/a/p~1q" }')[0]["k"] in (1, "1")


def test_a_field_of_that_very_name_comes_first(app):
    events = through(app, 'transform.remove { fields = "a.u" }', '{"a.u":1,"a":{"u":2}}\n')
    assert "a.u" not in events[0] and events[0]["a"] == {"u": 2}


def test_a_path_holds_a_nested_value(app):
    app.pipeline('source.stdin():pipe(parse.json()):to(sink.directory { path = "by/%{/a/u}" })')
    app.once(stdin=LINES.encode())
    assert {"x", "y"} <= {folder.name for folder in (app / "by").iterdir()}


def test_rename_refuses_a_pointer(app):
    app.pipeline("""source.stdin():pipe(transform.rename { fields = { ["/a/u"] = "u" } })
        :to(sink.null())""")
    assert "only whole fields" in app.cli("check", "pipeline.lua", status=2).stderr
