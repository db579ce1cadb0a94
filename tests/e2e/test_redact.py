"""transform.redact: no format, and no backlog, keeps a value that it masks."""

import json

import pytest
from harness import read_avro, wait_for

MASK = "[REDACTED]"
BY_NAME = ':pipe(transform.redact { fields = { "password", "card" } })'
JSON_BY_NAME = ":pipe(parse.json())" + BY_NAME
SHOW_TEXT = ":pipe(function(e) e.text = e._raw end)"
EMAIL = r"[[[\w.]+@[\w.]+]]"


def access(user="-", path="/"):
    return f'192.0.2.7 - {user} [05/Mar/2024:14:07:09 +0100] "GET {path} HTTP/1.1" 200 5'


# Every secret holds "zq", and nothing else does.
LEAKS = {
    "json": (JSON_BY_NAME, [
        '{"password":"zq1zq1","user":"ann"}',
        '{"a":[{"b":{"PassWord":"zq2zq2"}}]}',
        '{"card":{"number":"zq3zq3","holders":["zq4zq4",{"zq":1}]}}',
        r'{"password":"zq\"zq\\zq\/zq\nzq"}',
        r'{"pass\u0077ord":"zq\u00e9\ud83d\ude00zq","note":"saw zqé😀zq here"}',
        r'{"password":"zqézq","note":"zq\u00E9zq","url":"/in?p=zq%C3%A9zq"}',
        '{"password":"zq zq&zq","url":"/in?p=zq+zq%26zq"}',
        '{"password":"zq-first","password":"zq-last"}',
        r'{"body":"{\"password\":\"zq, \\\"zq\\\" zq\"}"}',
        '{"password":"zq"}',
        '{"db.password":"zq1zq1","password ":"zq2zq2"}',
        'started with zq5zq5 {"password":"zq5zq5"}',
    ]),
    "unparsed": (JSON_BY_NAME.replace("} })", '}, unparsed = "pass" })'), [
        '{"password":"zq zq", cut',
        '{"user":"ann","password": "zq, zq',
        '{"card":{"number":["zq","zq"]} cut',
        "login password=zq&zq user=ann",
        "GET /in?password=zq%20zq&user=ann",
        "GET /in?next=%2Fin%3Fpassword%3Dzq",
        "Password: zq zq",
        "{'password': 'zq zq'} password = zq",
        "<password>zq zq</password>",
        "password= zq",
        "password : zq",
        "java -Dpassword=zq1 --password=zq2",
        '<password type="x">zq</password>',
        "<password><![CDATA[zq<]zq]]></password>",
        '{"password ":"zq", cut',
        "{password=zq1 zq2, u=1} {u=1, password=zq3 zq4}",
    ]),
    "a repeated column": (
        ':pipe(parse.split { names = { "u", "password_3", "layout.card" } })' + BY_NAME,
        ["ann,zq1zq1,zq2zq2"],
    ),
    "columns": (
        ':pipe(parse.split { names = { "user", "password" }, rest = "message" })' + BY_NAME,
        ["ann,zq1zq1,tried zq1zq1 twice", "ann,zq,hello", 'ann,zq"zq,"zq""zq"'],
    ),
    "escaped columns": (
        ':pipe(parse.apache()):pipe(transform.redact { fields = "user" })',
        [access(r"zq\xc3\xa9zq", "/home/zq%c3%a9zq")],
    ),
    "an error that quotes the start": (
        ':pipe(parse.json()):pipe(parse.time { field = "password" })'
        ':pipe(transform.redact { fields = "password", unparsed = "pass" })',
        [json.dumps({"password": "zq-" * 40})],
    ),
    "a value that a script changed": (
        """:pipe(parse.split { names = { "user", "word" } })
           :pipe(function(e) e.password, e.word = e.word:upper(), nil end)""" + BY_NAME,
        ["ann,zq1zq1"],
    ),
    "pattern": (f":pipe(parse.json()):pipe(transform.redact {{ pattern = {EMAIL} }})", [
        '{"to":["zq@zq.example"],"seen":{"zq@zq.test":3}}',
        r'{"to":"zq\u0040zq.example"}',
        "no JSON, from zq%40zq.example",
    ]),
    "a pattern that fits only the field": (
        ':pipe(parse.json()):pipe(transform.redact { pattern = "^zq.*$" })', ['{"key":"zq1zq1"}'],
    ),
    "a word that only the field ends": (
        r""":pipe(parse.regex { pattern = "(?<a>zq..)" })
           :pipe(transform.redact { pattern = [[\bzq\d\d\b]] })""",
        ["xzq12y"],
    ),
    "a pattern that fits only the text": (
        """:pipe(parse.split { delimiter = " ", names = { "label", "a", "b" } })
           :pipe(transform.redact { pattern = [[key \\K.*]] })""",
        ["key zq1 zq2"],
    ),
    "many names": (
        ':pipe(transform.redact { fields = { "a", "b", "c", "d", "pin" } })', ["x pin=zq y a=zq"],
    ),
    "more values than are tracked": (
        JSON_BY_NAME, [json.dumps({"card": [f'zq"{n}' for n in range(600)]})],
    ),
    "all unparsed text": (
        """:pipe(parse.split { names = { "user", "card" }, types = { card = "integer" } })
           :pipe(transform.redact { fields = "card", unparsed = "mask" })""",
        ["ann,41zq"],
    ),
}


@pytest.mark.parametrize("case", LEAKS)
def test_no_format_leaks_a_masked_value(app, case):
    steps, lines = LEAKS[case]
    app.write("in.log", "\n".join(lines) + "\n")
    app.pipeline(f"""local events = source.tail {{ paths = "in.log" }}{steps}
        local raw = {{ raw = "original" }}
        events:to(sink.file {{ name = "text", path = "text", format = format.text() }})
        events:to(sink.file {{ name = "json", path = "json", format = format.json(raw) }})
        events:to(sink.directory {{ path = "avro", format = format.avro(raw) }})""")
    app.once()
    records = [record for path in app.published("avro") for record in read_avro(path)]
    for written in (app.lines("text"), app.lines("json"), list(map(repr, records))):
        assert len(written) == len(lines)
        assert [each for each in written if "zq" in each.lower() or MASK not in each] == []


COLUMNS = """source.tail { paths = "in.log" }
    :pipe(parse.split { names = { "user", "card" }, types = { card = "integer" } })
    :pipe(transform.redact { fields = "card" }):to(sink.file { path = "out" })"""


def test_by_default_a_line_that_did_not_parse_is_a_dead_letter_and_can_be_replayed(app):
    app.write("in.log", "ann,4111\nbob,41zq\ncy,4222\n")
    app.pipeline(COLUMNS)
    log = app.once(status=3).stderr
    assert "zq" not in log and "filtered" not in log
    assert [(e["user"], e["card"]) for e in app.events("out")] == [("ann", MASK), ("cy", MASK)]
    [letter] = app.dead_letters()
    assert letter["raw"] == "bob,41zq"
    assert 'unparsed = "mask"' in letter["reason"] and '"pass"' in letter["reason"]

    app.cli("dead-letters", "replay", status=3)
    app.pipeline(COLUMNS.replace('fields = "card"', 'fields = "card", unparsed = "pass"'))
    app.cli("dead-letters", "replay")
    replayed = app.events("out")[2]
    assert replayed["message"] == "bob,41zq"
    assert replayed["_error"] == 'parse.split: card must be an integer, not "41zq"'
    assert app.dead_letters() == []


def test_a_refusal_inside_a_choice_keeps_the_other_events_in_order(app):
    steps = """:pipe(parse.json()):pipe(require("runnel.step").choose(
        function(e) return e.n == 2 end, { [false] = transform.redact { fields = "card" } }))"""
    events = app.transform(steps, '{"n":1}\nbroken\n{"n":2}\n{"n":3}\n', status=3)
    assert [e["n"] for e in events] == [1, 2, 3]
    assert [letter["raw"] for letter in app.dead_letters()] == ["broken"]


def test_a_copy_of_a_named_value_is_masked_in_an_integer(app):
    [event] = app.transform(JSON_BY_NAME, '{"card":"41112222","ref":941112222,"n":4111}')
    assert (event["ref"], event["n"]) == ("9" + MASK, 4111)


def test_the_backlog_on_disk_does_not_hold_the_value(app):
    ends = "{}\n" * 100  # tail saves a file's first and last bytes, to recognise it
    app.write("in.log", ends + '{"password":"zq1zq1zq1","user":"ann-marie"}\n' + ends)
    app.write("blocked", "a file, where the sink needs a folder")
    app.pipeline(f"""source.tail {{ paths = "in.log" }}{JSON_BY_NAME}
        :to(sink.file {{ path = "blocked/out" }})""")
    app.start()
    wait_for(lambda: app.status()["sinks"][0]["waiting"] == 201, "a backlog")
    app.wait_for_checkpoint()
    app.stop()
    saved = b"".join(path.read_bytes() for path in (app / ".runnel").rglob("*") if path.is_file())
    assert b"ann-marie" in saved and b"zq1zq1zq1" not in saved


def test_json_text_stays_json_and_keeps_everything_else(app):
    event = {"password": 1, "n": 1, "id": "1", "card": {"cvv": 200}, "status": 200, "a": [1.5]}
    [masked] = app.transform(JSON_BY_NAME + SHOW_TEXT, json.dumps(event))
    expected = {**event, "password": MASK, "card": MASK}
    assert json.loads(masked.pop("text")) == expected
    del masked["@timestamp"]
    assert masked == expected


def test_only_the_value_is_masked_in_text(app):
    lines = {
        "a password=x1 b=2": "a password=* b=2",
        "/in?password=x1&b=2 200": "/in?password=*&b=2 200",
        'password="x 1" b=2': 'password="*" b=2',
        "password= b=2": "password= b=2",
        "my_password=x1 passwords=3 password reset": "my_password=x1 passwords=3 password reset",
    }
    steps = ':pipe(transform.redact { fields = "password", with = "*" })'
    assert [e["message"] for e in app.transform(steps, "\n".join(lines))] == [*lines.values()]


def test_a_number_that_matches_is_masked_as_a_field_and_in_the_text(app):
    steps = r""":pipe(parse.regex { pattern = [[(?<a>\d+) pin (?<b>\d+)]],
                                    types = { a = "integer", b = "integer" } })
        :pipe(transform.redact { pattern = { [[\d{16}]], [[pin \K\d+]] } })""" + SHOW_TEXT
    [event] = app.transform(steps, "4111111111111111 pin 123")
    assert (event["a"], event["b"], event["text"]) == (MASK, MASK, f"{MASK} pin {MASK}")


def test_an_integer_just_long_enough_for_the_pattern_is_masked(app):
    steps = r""":pipe(function(e) e.a, e.b, e.c = 999, 1000, -999 end)
        :pipe(transform.redact { pattern = [[^[-\d]{4}$]] })"""
    [event] = app.transform(steps, "x")
    assert (event["a"], event["b"], event["c"]) == (999, MASK, MASK)


def test_a_path_masks_its_last_name(app):
    steps = ':pipe(parse.json()):pipe(transform.redact { fields = { "/a/uid", "a.key" } })'
    [event] = app.transform(steps, '{"a":{"uid":"U7","key":"k","b":1}}')
    assert event["a"] == {"uid": MASK, "key": MASK, "b": 1}


def test_another_branch_keeps_the_value(app):
    line = '{"a":[{"password":"hunter22"}]}'
    app.write("in.log", line + "\n")
    app.pipeline(f"""local events = source.tail {{ paths = "in.log" }}:pipe(parse.json())
        events{BY_NAME}:to(sink.null())
        events:pipe(enrich.host())
          :to(sink.file {{ path = "out", format = format.json {{ raw = "original" }} }})""")
    app.once()
    [event] = app.events("out")
    assert (event["a"], event["original"]) == ([{"password": "hunter22"}], line)


def test_text_that_a_pattern_gives_up_on_is_masked_whole(app):
    steps = ':pipe(transform.redact { pattern = "^(a+)+$" })'
    assert [event["message"] for event in app.transform(steps, "a" * 60 + "!")] == [MASK]


def test_a_value_is_not_missed_in_a_long_line_of_near_matches(app):
    secret = "a" * 20000 + "b" + "a" * 20000
    line = json.dumps({"password": secret, "note": "a" * 300000 + "b" + "a" * 20000})
    [event] = app.transform(JSON_BY_NAME, line)
    assert (event["password"], event["note"]) == (MASK, "a" * 280000 + MASK)
