"""Access logs and log4j patterns."""

import csv
from collections import Counter

import pytest
from harness import real_log

START = "192.0.2.7 - ann [05/Mar/2024:15:07:09 +0100] "
KNOWN = {"@timestamp": "2024-03-05T14:07:09.000Z", "client": "192.0.2.7", "user": "ann"}
GET = {"method": "GET", "path": "/a", "protocol": "HTTP/1.1", "status": 200}
ACCESS_LINES = {
    '"GET /a HTTP/1.1" 200 512 "http://x/" "curl/8 (a b)"':
        {**GET, "bytes": 512, "referer": "http://x/", "agent": "curl/8 (a b)"},
    '"GET /a HTTP/1.1" 200 - "-" "-"': GET,
    '"GET /a HTTP/1.1" 200 12345678901': {**GET, "bytes": 12345678901},
    '"GET /a HTTP/1.1" 200 0 "" "cut (off':
        {**GET, "bytes": 0, "referer": "", "agent": "cut (off"},
    r'"GET /\"a\" HTTP/1.1" 200 - "/caf\xc3\xa9" "a \" \"b\\ \xe4"':
        {**GET, "path": '/"a"', "referer": "/café", "agent": 'a " "b\\ \\xe4'},
    '"GET /a b HTTP/2" 200 - "-" "-"': {**GET, "path": "/a b", "protocol": "HTTP/2"},
    '"GET /a" 200 -': {"method": "GET", "path": "/a", "status": 200},
    '"-" 408 - "-" "-"': {"status": 408},
    r'"\x16\x03 \xff" 400 7 "-" "-"': {"request": r"\x16\x03 \xff", "status": 400, "bytes": 7},
    '"not a request" - 5 "-" "-"': {"request": "not a request", "bytes": 5},
}


def test_access_lines_of_every_shape_give_their_fields(app):
    events = app.transform(":pipe(parse.apache())", "".join(f"{START}{x}\n" for x in ACCESS_LINES))
    assert events == [{**KNOWN, **fields} for fields in ACCESS_LINES.values()]


def test_a_client_may_be_an_ipv6_address_and_a_user_may_hold_a_space(app):
    line = '2001:db8::1 id Ann Lee [05/Mar/2024:14:07:09 +0000] "GET /a HTTP/1.1" 200 -\n'
    assert app.transform(":pipe(parse.apache())", line) == [
        {**KNOWN, **GET, "client": "2001:db8::1", "ident": "id", "user": "Ann Lee"}
    ]


@pytest.mark.parametrize("name, refused", [("common", 1), ("combined", 0)])
def test_a_named_access_format_refuses_the_other(app, name, refused):
    lines = [START + '"GET /a HTTP/1.1" 200 1', START + '"GET /a HTTP/1.1" 200 1 "-" "-"']
    events = app.transform(f':pipe(parse.apache {{ format = "{name}" }})', "\n".join(lines))
    assert events[refused]["message"] == lines[refused]
    assert f"in the {name} format" in events[refused]["_error"]
    assert events[1 - refused] == {**KNOWN, **GET, "bytes": 1}


def test_an_access_line_with_an_impossible_date_keeps_its_text(app):
    line = START.replace("05/Mar", "31/Apr") + '"GET /a HTTP/1.1" 200 1'
    [event] = app.transform(":pipe(parse.apache())", line)
    assert event.keys() == {"@timestamp", "message", "_error"}
    assert '"31/Apr/2024:15:07:09 +0100" is not a time' in event["_error"]


def test_access_lines_that_ran_together_are_not_taken_for_one(app):
    whole = START + '"GET /a HTTP/1.1" 200 1 "-" "curl"'
    lines = [whole[:cut] + whole for cut in range(len("192.0.2.7 - ann ["), len(whole) + 1)]
    events = app.transform(":pipe(parse.apache())", "\n".join(lines))
    assert [event.get("message") for event in events] == lines


def test_a_real_access_log_gives_its_known_totals(app):
    events = app.transform(":pipe(parse.apache())", real_log("access_5k.log").read_bytes())
    assert [event for event in events if "_error" in event] == []
    assert Counter(event["status"] for event in events) == {
        200: 4450, 304: 305, 301: 113, 404: 108, 206: 21, 500: 2, 403: 1
    }
    assert sum(event.get("bytes", 0) for event in events) == 1_312_869_333
    assert sum("bytes" not in event for event in events) == 432
    assert Counter(event["@timestamp"][:10] for event in events) == {
        "2015-05-17": 1632, "2015-05-18": 2893, "2015-05-19": 475
    }


def log4j(pattern):
    return f":pipe(parse.log4j {{ pattern = [==[{pattern}]==] }})"


WHEN = "2024-03-05 14:07:09,250"
TRACE = "\njava.io.IOException: [x] y: z\n\tat a.B.c(B.java:1)"
USUAL = "%d{ISO8601} %p [%t] %c: %m%n"
INFO = {"level": "INFO", "thread": "main", "logger": "a.B", "message": "hi"}


@pytest.mark.parametrize("pattern, text, fields", [
    (USUAL, f"{WHEN} INFO [main] a.B: hi{TRACE}", {**INFO, "message": "hi" + TRACE}),
    (USUAL, "2024-03-05T14:07:09.250 INFO [a [1] b] a.B: hi", {**INFO, "thread": "a [1] b"}),
    (USUAL, f"{WHEN} INFO [main] a.B:", {**INFO, "message": ""}),
    ("%d %-5p %6t %-10c{1} %m%n", f"{WHEN} INFO    main a.B        hi", INFO),
    ("%d %-5p %t %-10c %m%n", f"{WHEN} INFO main a.B hi", INFO),
    ("[%5p] %d [%-8t] %.30c - %m%n", f"[ INFO] {WHEN} [main    ] a.B - hi", INFO),
    ("%date{yyyy-MM-dd} %d{HH:mm:ss.SSS} [%thread] %level %logger{36} - %msg%n%ex",
     "2024-03-05 14:07:09.250 [main] INFO a.B - hi", INFO),
    ("%d{DATE} %C.%M(%F:%L) %m%n", "05 Mar 2024 14:07:09,250 a.B.run(B.java:7) hi",
     {"class": "a.B", "method": "run", "file": "B.java", "line": 7, "message": "hi"}),
    ("%d{MMMM d, yyyy h:mm:ss.SSS a}{GMT+8} %rms 100%% %m",
     "March 5, 2024 10:07:09.250 PM 12ms 100% hi",
     {"elapsed": 12, "message": "hi"}),
    ("%d [%X{user}] [%X{cart}] %x %L: %m%n", f"{WHEN} [ann lee] []  ?: hi",
     {"user": "ann lee", "message": "hi"}),
    ("%d %m (%F:%L)%n", f"{WHEN} a (b) c (B.java:7){TRACE}",
     {"message": "a (b) c" + TRACE, "file": "B.java", "line": 7}),
    ("%d %c%n%p: %m%n", f"{WHEN} a.B\nINFO: hi",
     {"logger": "a.B", "level": "INFO", "message": "hi"}),
    ("%d{UNIX_MILLIS}|%-5p%m%n", "1709647629250|INFO hi", {"level": "INFO", "message": "hi"}),
    ("%d [%thread] %highlight(%-5level) %cyan(%logger{15}) - %msg %n",
     f"{WHEN} [main] \x1b[34mINFO \x1b[0;39m \x1b[36ma.B\x1b[0;39m - hi", INFO),
    ("%highlight{%d [%t] %p %c: %m%n}{INFO=green}", f"\x1b[m\x1b[32m{WHEN} [main] INFO a.B: hi",
     INFO),
    ("%style{%d}{dim} %p [%t] %c: %highlight{%m}%n", f"{WHEN} INFO [main] a.B: hi{TRACE}",
     {**INFO, "message": "hi" + TRACE}),
    (r"%-35(%d [%thread]) %level\t\(%logger\) %enc{%m}{CRLF}%nopex",
     f"{WHEN} [main]      INFO\t(a.B) hi", INFO),
    ("%d %p %notEmpty{[%marker] }%c %t: %m", f"{WHEN} INFO a.B main: hi", INFO),
    ("%d %p %notEmpty{[%marker] }%c %t: %m", f"{WHEN} INFO [X] a.B main: hi",
     {**INFO, "marker": "X"}),
    ("%date{HH:mm:ss.SSS yyyy-MM-dd, Asia/Tokyo} %prefix(%X{id}) %replace(%msg){'\\d{4}', '*'}",
     "23:07:09.250 2024-03-05 id=7 hi *", {"id": "7", "message": "hi *"}),
    ("%clr(%d{${LOG_DATEFORMAT_PATTERN:-yyyy-MM-dd HH:mm:ss.SSS}}){faint} "
     "%clr(${LOG_LEVEL_PATTERN:-%5p}) ${PID:- } --- [%15.15t] %-9.9logger{39} : %m%n${W:-%wEx}",
     "2024-03-05 14:07:09.250  INFO 77 --- [           main] a.B       : hi",
     {**INFO, "PID": "77"}),
    ("%d %N %K{k} %cn (%d{UNIX}) %m", f"{WHEN} 12 v ctx (1709647629) hi",
     {"nanos": 12, "k": "v", "context": "ctx", "time": "1709647629", "message": "hi"}),
])
def test_a_log4j_pattern_reads_what_it_would_write(app, pattern, text, fields):
    app.write("in.log", text + "\n")
    app.pipeline(
        'source.tail { paths = "in.log", multiline = { continues = "." } }'
        + log4j(pattern) + ':to(sink.file { path = "out" })'
    )
    app.once()
    assert app.events("out") == [{"@timestamp": "2024-03-05T14:07:09.250Z", **fields}]


def test_text_that_only_resembles_the_log4j_pattern_is_marked(app):
    lines = ["\tat a.B.c(B.java:1)", f"{WHEN} two words [main] a.B: hi", f"{WHEN} INFO [main"]
    events = app.transform(log4j(USUAL), "\n".join(lines))
    assert [event["message"] for event in events] == lines
    for event in events:
        assert event["_error"] == f"parse.log4j: the text does not fit the pattern {USUAL}"


def labelled(app, name, pattern):
    events = app.transform(log4j(pattern), real_log(name).read_bytes())
    with open(real_log(name + "_structured.csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(events) == len(rows) == 2000
    for event, row in zip(events, rows):
        assert event["@timestamp"] == f"{row['Date']}T{row['Time'].replace(',', '.')}Z"
        assert (event["level"], event["message"].strip()) == (row["Level"], row["Content"])
        yield event, row


def test_a_real_hadoop_log_matches_its_labels(app):
    for event, row in labelled(app, "Hadoop_2k.log", USUAL):
        assert (event["thread"], event["logger"]) == (row["Process"], row["Component"])


def test_a_real_zookeeper_log_matches_its_labels(app):
    for event, row in labelled(app, "Zookeeper_2k.log", "%d{ISO8601} - %-5p [%t:%C{1}@%L] - %m%n"):
        thread, _, name = f"{row['Node']}:{row['Component']}".rpartition(":")
        assert (event["thread"], event["class"], event["line"]) == (thread, name, int(row["Id"]))
