"""GlassFish records, field formats, and choosing a parser or a pointer by type."""

import socket

import pytest

HEAD = ("[#|2024-03-05T14:07:09.250+0100|WARNING|glassfish3.1.2|com.example.Cart|"
        "_ThreadID=7;_ThreadName=http-2;|")
CART = {
    "@timestamp": "2024-03-05T13:07:09.250Z", "level": "WARNING", "server": "glassfish3.1.2",
    "logger": "com.example.Cart", "thread": "_ThreadID=7;_ThreadName=http-2;",
}


def whole(app, step, text):
    """The one event that all the lines of `text` make."""
    app.write("in.log", text + "\n")
    app.pipeline(f"""source.tail {{ paths = "in.log", multiline = {{ continues = "^" }} }}
        :pipe({step}):to(sink.file {{ path = "out" }})""")
    app.once()
    [event] = app.events("out")
    return event


@pytest.mark.parametrize("ending, message", [
    ("Slow call|#]", "Slow call"), ("a|b\n\tat c\n|#]", "a|b\n\tat c"), ("a|#]b|#] ", "a|#]b"),
])
def test_a_glassfish_message_may_hold_bars_and_lines(app, ending, message):
    assert whole(app, "parse.glassfish()", HEAD + ending) == {**CART, "message": message}


def test_the_bracketed_format_of_later_glassfish_versions_is_read(app):
    text = ("[2024-03-05T14:07:09.250+0100] [glassfish3.1.2] [WARNING] [NCLS-1] [com.example.Cart] "
            "[tid: _ThreadID=7 _ThreadName=a[1]] [timeMillis: 1] [levelValue: 900] [[\n  Slow]]")
    assert whole(app, "parse.glassfish()", text) == {
        **CART, "code": "NCLS-1", "thread": "_ThreadID=7 _ThreadName=a[1]", "message": "Slow"
    }


def test_part_of_a_glassfish_record_is_marked_with_the_fix(app):
    event = whole(app, "parse.glassfish()", HEAD + "Slow")
    assert event["message"] == HEAD + "Slow" and 'terminator = "|#]"' in event["_error"]


def field_format(layout, delimiter=","):
    return f':pipe(parse.field_format {{ format = "{layout}", delimiter = [==[{delimiter}]==] }})'


SHOP = "field-0,shop,log,field-1,field-3:4|level:field-2,user:field-9"
DISK = {"@timestamp": "2024-03-05T14:07:09.000Z", "source": "shop", "type": "log", "host": "web1",
        "level": "WARN", "message": "disk full"}


@pytest.mark.parametrize("delimiter, written", [
    (",", ","), (",", " , "), ("|", "|"), (r"\|", "|"), ("||", "||"), (r"\t", "\t"), ("::", "::"),
    (r"\s+", " \t "), ("(;|,)", ";"), (";*", ";;"),
])
def test_a_field_format_makes_slots_and_extras_of_columns(app, delimiter, written):
    line = written.join(["1709647629000", "web1", "WARN", "disk", "full"])
    assert app.transform(field_format(SHOP, delimiter), line) == [DISK]


def test_a_short_line_loses_extras_and_fails_only_without_a_slot(app):
    lines = ["2024-03-05 14:07:09,web1,WARN,disk", "1709647629000,web1,WARN", "soon,web1,WARN,a,b",
             "1709647629000,web1,WARN,disk,full,,,,,"]
    short, shorter, undated, empty = app.transform(field_format(SHOP), "\n".join(lines))
    assert short == {**DISK, "message": "disk"}
    assert (shorter["message"], undated["message"]) == (lines[1], lines[2])
    assert shorter["_error"] == "parse.field_format: expected 4 columns, but found 3"
    assert '"soon" is not a time' in undated["_error"]
    assert empty == {**DISK, "user": ""}


def test_a_keyword_picks_its_default(app):
    [event] = app.transform(field_format(" timestamp, source ,TYPE,host,message "), "a,b\n")
    assert event.pop("@timestamp") > "2025"
    assert event == {"source": str(app / "in.log"), "type": "log", "host": socket.gethostname(),
                     "message": "a,b"}


def test_an_extra_overrides_a_slot_when_its_column_is_there(app):
    step = field_format("field-0,field-1,log,web1,field-2 | type : field-3, level:WARN")
    lines = "1709647629000,shop,disk full,audit\n1709647629000,shop,disk full\n"
    assert app.transform(step, lines) == [{**DISK, "type": "audit"}, DISK]


START = ('2024-03-07 09:15:02.410 [main] INFO com.example.AppStart - {"app_active":{"name":'
         '"app_active","json":{"entry":"2"},"time":1709659800123},"attr":{"area":"杭州",'
         '"brand":"pixel 8"}}')
EVENT = ('2024-03-07 09:15:03.007 [main] INFO com.example.AppEvent - {"wzk_event":[{"name":'
         '"search","json":{},"time":1709604000000},{"name":"pay","json":{"id":4},'
         '"time":1709542800000}],"attr":{"uid":"U7"}}')


def typed_sources(app, field, lines):
    """A stream of each type's lines, with the type in `field`."""
    sources = []
    for name, texts in lines.items():
        app.append(f"{name}.log", "".join(text + "\n" for text in texts))
        sources.append(f"""source.tail {{
            name = "{name}", paths = "{name}.log", fields = {{ {field} = "{name}" }} }}""")
    return f"{sources[0]}:merge({', '.join(sources[1:])})"


@pytest.mark.parametrize("zone, day", [("UTC", "05"), ("Asia/Shanghai", "06")])
def test_the_log_type_chooses_the_pointer_and_any_failure_is_unknown(app, zone, day):
    quoted = '{"wzk_event":[{"time":"1709604000000"}]}'
    bad = [START, '{"wzk_event":[]}', EVENT[:-1], '{"wzk_event":[{"time":"soon"}]}']
    lines = {"start": [START], "event": [EVENT, quoted, *bad], "same": [START], "other": [START]}
    app.pipeline(typed_sources(app, "logtype", lines) + f"""
        :pipe(parse.json_time {{ pointers = {{ start = "/app_active/time",
            same = {{ "/time", "/app_active/time" }}, event = "/wzk_event/0/time" }} }})
        :to(sink.directory {{
            path = "out/%{{logtype}}/dt=%Y-%m-%d", zone = "{zone}", format = format.text() }})""")
    app.once()
    assert app.lines(f"out/start/dt=2024-03-{day}") == [START]
    assert app.lines(f"out/same/dt=2024-03-{day}") == [START]
    assert app.lines("out/event/dt=2024-03-05") == [EVENT, quoted]
    assert app.lines("out/event/dt=Unknown") == bad
    assert app.lines("out/other/dt=Unknown") == [START]


def test_record_types_go_to_their_parsers_and_others_get_a_leading_or_arrival_time(app):
    line = "2024-03-05 14:07:09,250 WARN com.example.Cart: slow call"
    lines = {"Cart": [line], "Noise": [line], "Other": [line, "no time", "1709647629 apples"]}
    app.pipeline(typed_sources(app, "type", lines) + """
        :pipe(parse.by_type { parsers = {
            Cart = parse.log4j { pattern = "%d{ISO8601} %p %c: %m%n" }, Noise = "Drop" } })
        :to(sink.directory { path = "out/%{type}/%Y" })""")
    app.once()
    at = {"@timestamp": "2024-03-05T14:07:09.250Z"}
    assert app.events("out/Cart") == [
        {**at, "type": "Cart", "level": "WARN", "logger": "com.example.Cart",
         "message": "slow call"}
    ]
    dated, *undated = app.events("out/Other")
    assert dated == {**at, "type": "Other", "message": line}
    assert [e["message"] for e in undated if "_error" not in e] == lines["Other"][1:]
    assert all(event["@timestamp"] > "2025" for event in undated)
    assert not (app / "out/Noise").exists() and not (app / "out/Other/Unknown").exists()
