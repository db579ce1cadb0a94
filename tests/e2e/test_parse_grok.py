"""parse.grok and parse.logfmt."""

from collections import Counter

import pytest
from harness import real_log
from test_parse import fields

# For each pattern: texts that it must match whole, and texts that it must not.
SAMPLES = {
    "IP": (["192.0.2.7", "::", "::1", "2001:db8::", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.7",
            "fe80::1%eth0"], ["256.1.1.1", "1.2.3", "1:2:3", "1::2::3", "12345::"]),
    "HOSTPORT": (["web-1.example.net:80"], ["-web:80", "web:0"]),
    "MAC": (["00:1a:2B:3c:4d:5e", "00-1a-2b-3c-4d-5e", "001a.2b3c.4d5e"], ["00:1a:2b"]),
    "NUMBER": (["-1.5", ".5", "7"], ["1.", "x"]),
    "BASE16FLOAT": (["0x1f.8"], ["0xg"]),
    "UUID": (["123e4567-e89b-12d3-a456-426614174000"], ["123e4567"]),
    "QS": (['"a \\" b"', "''"], ['"a" b"']),
    "EMAILADDRESS": (["ann.lee+x@example.net"], ["ann"]),
    "PATH": (["/var/log/a.log", r"C:\Program Files\a"], ["a/b"]),
    "URI": (["https://ann:pw@example.net:8443/a/b?c=d#e", "http://[::1]/"], ["example.net/a"]),
    "LOGLEVEL": (["WARN", "warning", "Error"], ["loud"]),
    "TIMESTAMP_ISO8601": (["2024-03-05T14:07:09.250+01:00", "2024-03-05 14:07"], ["2024-13-05 1"]),
    "DATESTAMP": (["03/25/2024 14:07:09", "25.03.24-14:07:09"], ["25/25/2024 14:07:09"]),
    "DATESTAMP_RFC2822": (["Tue, 05 Mar 2024 14:07:09 +0100"], ["Tue"]),
    "DATESTAMP_OTHER": (["Tue Mar 5 14:07:09 CET 2024"], ["Tue Mar 5"]),
    "SYSLOGLINE": (["Mar  5 14:07:09 web1 sshd[311]: hi"], ["Mar web1"]),
    "JAVASTACKTRACEPART": (["\tat a.B$C.<init>(B.java:7)"], ["at home"]),
}


def grok(options):
    return f":pipe(parse.grok {{ {options} }})"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_built_in_pattern_matches_its_kind_of_text_only(app, name):
    good, bad = SAMPLES[name]
    events = app.transform(grok(f'pattern = "^%{{{name}:it}}$"'), "\n".join(good + bad))
    assert [event.get("it") for event in events] == good + [None] * len(bad)


def test_patterns_are_tried_in_order_and_give_types_and_the_time(app):
    step = grok(r"""pattern = {
        [[^%{HTTPDATE:at:time} %{INT:[http][status]:int} %{NUMBER:s:float}%{DATA:rest}$]],
        [[user=(?<user.name>\w+)|%{IP:who}|%{WORD:who}!]] }""")
    timed, *others = app.transform(step, "05/Mar/2024:14:07:09 +0000 200 2\nuser=ann\nhi!\n?\n")
    assert timed == {"@timestamp": "2024-03-05T14:07:09.000Z", "http.status": 200, "s": 2.0}
    assert fields(others) == [
        {"user.name": "ann"}, {"who": "hi"},
        {"message": "?", "_error": "parse.grok: the text matches none of the patterns"},
    ]


def test_a_pattern_file_may_come_from_windows_and_replace_a_built_in_pattern(app):
    app.write("shop", "\ufeff# ours\r\n\r\n ORDER\t%{WORD:area}-%{INT:n:int} \r\nWORD [a-z.]+\r\n")
    step = grok('pattern = "%{LINE}", files = "shop", patterns = { LINE = "^#%{ORDER:id}$" }')
    assert fields(app.transform(step, "#n.l-7\n")) == [{"id": "n.l-7", "area": "n.l", "n": 7}]


def test_a_bad_line_of_a_pattern_file_is_named(app):
    app.write("shop", "A a\nB\n")
    step = grok('pattern = "%{A:a}", files = "shop"')
    app.pipeline(f'source.tail {{ paths = "in.log" }}{step}:to(sink.null())')
    assert "shop:2: expected a name" in app.cli("check", "pipeline.lua", status=2).stderr


def test_the_apache_pattern_reads_a_real_access_log(app):
    text = real_log("access_5k.log").read_bytes()
    events = app.transform(grok('pattern = "%{COMBINEDAPACHELOG}"'), text)
    assert Counter(event.get("response") for event in events) == {
        "200": 4450, "304": 305, "301": 113, "404": 108, "206": 21, "500": 2, "403": 1
    }


def test_logfmt_reads_bare_quoted_empty_and_repeated_values(app):
    lines = [r' a=1 msg="x \"y\"\n\u00e9" e= q="" retry url=/a?b=c' + '\ta=2', r'p="C:\dir\\"']
    lines.append(" ".join(f"k{n}={'v' * n}" for n in range(40)))
    assert fields(app.transform(":pipe(parse.logfmt())", "\n".join(lines))) == [
        {"a": "2", "msg": 'x "y"\né', "e": "", "q": "", "retry": True, "url": "/a?b=c"},
        {"p": "C:\\dir\\"},
        {f"k{n}": "v" * n for n in range(40)},
    ]


@pytest.mark.parametrize("line, reason", [
    ("plain words", "there is no key=value in the text"),
    ('a=1 b="cut\\', "a quote is not closed, after 6 bytes"),
    ("a=1 =2", "expected a key, after 4 bytes"),
])
def test_what_is_not_logfmt_goes_on_with_its_text(app, line, reason):
    assert fields(app.transform(":pipe(parse.logfmt())", line)) == [
        {"message": line, "_error": "parse.logfmt: " + reason}
    ]
