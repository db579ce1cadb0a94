"""parse.regex, parse.split and parse.json, and mistakes in any parser's options."""

import pytest


def fields(events):
    return [{key: value for key, value in e.items() if key != "@timestamp"} for e in events]


def test_a_regex_keeps_the_text_unless_it_matched_all_of_it(app):
    step = r""":pipe(parse.regex {
        pattern = [[n=(?<n>\S+)(?: f=(?<f>\S+))?]], types = { n = "integer", f = "float" } })"""
    assert fields(app.transform(step, "n=-7 f=2\nsay n=8\n \t\n\nn=x\nnone\n")) == [
        {"n": -7, "f": 2.0},
        {"n": 8, "message": "say n=8"},
        {"message": "n=x", "_error": 'parse.regex: n must be an integer, not "x"'},
        {"message": "none", "_error": "parse.regex: the text does not match the pattern"},
    ]


def test_an_optional_regex_passes_what_does_not_match_unchanged(app):
    step = r""":pipe(parse.regex {
        pattern = [[n=(?<n>\S+)]], types = { n = "integer" }, optional = true })
        :pipe(parse.regex { pattern = "(?<a>.)", field = "absent", optional = true })"""
    assert fields(app.transform(step, "n=7\nnone\n \nn=x\n")) == [
        {"n": 7},
        {"message": "none"},
        {"message": " "},
        {"message": "n=x", "_error": 'parse.regex: n must be an integer, not "x"'},
    ]


def test_runaway_backtracking_costs_one_line_and_names_the_pattern(app):
    step = ':pipe(parse.regex { pattern = "^(?<run>(a+)+)$" })'
    stuck, good = app.transform(step, "a" * 80 + "!\naaa\n")
    assert stuck["_error"].endswith("match limit was reached by the pattern ^(?<run>(a+)+)$")
    assert good["run"] == "aaa"


def test_split_skips_columns_ignores_extra_ones_and_needs_the_named_ones(app):
    step = ':pipe(parse.split { names = { "a", false, "n" }, types = { n = "integer" } })'
    assert fields(app.transform(step, "x,y, 3,more\n,,\nx,y\n")) == [
        {"a": "x", "n": 3},
        {"a": ""},
        {"message": "x,y", "_error": "parse.split: expected 3 columns, but found 2"},
    ]


@pytest.mark.parametrize("delimiter", ["|", "||", " § "])
def test_split_finds_columns_of_any_length_and_can_keep_the_rest(app, delimiter):
    rows = [["a" * n, "7" * (1 + n % 18), "c", "d"] for n in range(140)]
    step = f""":pipe(parse.split {{
        delimiter = "{delimiter}", names = {{ "a", "n" }}, rest = "r",
        types = {{ n = "integer" }} }})"""
    events = app.transform(step, "".join(delimiter.join(row) + "\n" for row in rows))
    assert fields(events) == [{"a": a, "n": int(n), "r": f"c{delimiter}d"} for a, n, *_ in rows]


def test_parsers_chain_through_fields_and_replace_what_was_there(app):
    steps = ':pipe(parse.json()):pipe(parse.split { field = "kv", names = { "a", "kv" } })'
    assert fields(app.transform(steps, '{"a":1,"kv":"x,y"}\n{"kv":2}\n{}\n')) == [
        {"a": "x", "kv": "y"},
        {"kv": 2, "message": '{"kv":2}',
         "_error": 'parse.split: the field "kv" is an integer, not text'},
        {"message": "{}", "_error": 'parse.split: there is no field "kv"'},
    ]


def test_json_numbers_keep_their_value_and_kind(app):
    members = '"id":9007199254740993,"load":2.0,"big":123456789012345678901234,"e":1e400,"a":[]}'
    app.transform(":pipe(parse.json())", "{" + members)
    assert app.lines("out")[0].endswith("," + members)


def test_bad_bytes_and_lone_surrogates_become_valid_json(app):
    [event] = app.transform(":pipe(parse.json())", b'{"a":"\xff \\ud800 \\u001b[0m"}\n')
    assert event["a"] == "\ufffd \ufffd \x1b[0m"
    (app / "out").read_bytes().decode()


def test_the_last_of_a_repeated_json_key_wins_and_is_written_once(app):
    [event] = app.transform(":pipe(parse.json())", '{"a":1,"a":2}\n')
    assert event["a"] == 2 and app.lines("out")[0].count('"a"') == 1


def test_what_is_not_one_json_object_goes_on_with_its_text(app):
    lines = [
        '{"a":{"b":1}', '{"a":oops,"b":{"c":1}', '{"a":1}{"b":2}', '{"a":1} done', "[1]", "7",
        '[{"a":1},{"b":2}', "called with {}", '{"a":' * 5000 + "1" + "}" * 5000,
        '{"' * 500_000, "{" * 1_000_000, 'x {"a":1} ' * 100_000 + "x",
    ]
    events = app.transform(":pipe(parse.json())", "\n".join(lines))
    assert [event.pop("message") for event in events] == lines
    assert all(e.keys() == {"@timestamp", "_error"} for e in events)
    assert events[0]["_error"] == "parse.json: the text ends too early, after 12 bytes"


def test_json_may_follow_text_that_has_brackets_and_braces(app):
    prefixes = ["[main] INFO -", "[2024-03-05] {} {user=ann}", '{"trace":7} INFO', '{"a":b} {x']
    step = ':pipe(parse.json { prefix = "before" })'
    events = app.transform(step, "".join(f'{prefix} {{ "a": {{"b":1}} }}\n' for prefix in prefixes))
    assert fields(events) == [{"before": prefix, "a": {"b": 1}} for prefix in prefixes]


@pytest.mark.parametrize("step, advice", [
    ('regex { pattern = "(?<a>" }', "missing closing parenthesis"),
    ('regex { pattern = "(a)" }', "name a group"),
    ('regex { pattern = "(?<a>.)", types = { b = "integer" } }', 'no group named "b"'),
    ('regex { pattern = "(?<_raw>.)" }', "belongs to the engine"),
    ('split { names = { "a", "a" } }', 'two columns are named "a"'),
    ('split { names = { "a" }, delimiter = "" }', "needs a delimiter"),
    ('split { names = { "a" }, zone = "UTC" }', "need a field that is a time"),
    ('json_time { pointers = "a.b" }', "is not a JSON pointer"),
    ('time { zone = "UTC+8" }', 'an offset such as "+08:00"'),
    ('time { months = { "jan" } }', "all twelve months"),
    ('log4j { pattern = "%custom{%p} %m" }', '"%custom"'),
    ('log4j { pattern = "%red(%p %m" }', "is not closed"),
    ('apache { format = "combind" }', "choose from common, combined"),
    ('apache { format = "%h %J" }', '"%J", which is not a LogFormat directive'),
    ('nginx { format = "$host$scheme" }', "nothing separates server"),
    ('field_format { format = "field-0,a,b" }', "needs five items"),
    ('field_format { format = "field-0,a,b,c,field:21" }', "write field-3"),
    ('field_format { format = "field-0,a,b,c,field-4:3" }', "ends before it starts"),
    ('field_format { format = "field-0,a,b,c,d|field-3" }', "needs a name and a value"),
    ('grok { pattern = "%{ip:a}" }', 'did you mean "IP"?'),
    ('grok { pattern = "%{INT:a:bool}" }', 'no type "bool"'),
    ('grok { pattern = "%{A:a}", patterns = { A = "%{A}" } }', "in terms of itself"),
    ('grok { pattern = "(%{INT:a}" }', "missing closing parenthesis, in the pattern (%{INT:a}"),
    ('by_type { parsers = { A = "Ts" } }', 'parsers.A must be a step'),
    ('log4j { pattern = "%d{yyyy %m" }', "is not closed"),
])
def test_a_mistake_in_a_parser_names_the_line_and_the_cause(app, step, advice):
    app.pipeline(f'\nsource.tail {{ paths = "in.log" }}:pipe(parse.{step}):to(sink.null())')
    message = app.cli("check", "pipeline.lua", status=2).stderr
    assert f"pipeline.lua:2: parse.{step.split()[0]}: " in message and advice in message
