"""Syslog as the RFCs describe it, and as devices send it."""

import csv
import os
from datetime import datetime

import pytest
from harness import real_log

AT = {"@timestamp": "2024-03-05T14:07:09.000Z"}
LOCAL7 = {"facility": 23, "severity": 5}
SSHD = {"host": "web1", "app": "sshd", "pid": "311", "message": "login accepted"}
LINK = {**LOCAL7, "app": "%LINK-3-UPDOWN", "message": "down"}
DATED = {
    "Mar  5 14:07:09 web1 sshd[311]: login accepted": SSHD,
    "<189>Mar 5 14:07:09 web1 sshd[311]: login accepted": {**LOCAL7, **SSHD},
    " <0>MAR 05 2024 14:07:09 web1 sshd[311] login accepted":
        {"facility": 0, "severity": 0, **SSHD},
    "Mar  5 14:07:09 2024 web1 sshd[311]:login accepted": SSHD,
    "2024-03-05T15:07:09.000000+01:00 web1 sshd[311]: login accepted": SSHD,
    "Mar  5 14:07:09 CRON: ran": {"app": "CRON", "message": "ran"},
    "Mar  5 14:07:09 fe80::1 see http://x/": {"host": "fe80::1", "message": "see http://x/"},
    "Mar  5 14:07:09 web1 http://x/ is up": {"host": "web1", "message": "http://x/ is up"},
    "Mar  5 14:07:09 web1 Error 404: gone": {"host": "web1", "message": "Error 404: gone"},
    "Mar  5 14:07:09 last message repeated 2 times": {"message": "last message repeated 2 times"},
    "Mar  5 14:07:09": {"message": ""},
    "<189>52: *Mar  5 15:07:09.000 CET: %LINK-3-UPDOWN: down": {**LINK, "sequence": 52},
    "<189>52: sw1: 000047: Mar  5 2024 14:07:09: %LINK-3-UPDOWN: down":
        {**LINK, "sequence": 52, "host": "sw1", "counter": 47},
    "<189>Mar 05 2024 14:07:09 fw1 : %LINK-3-UPDOWN: down": {**LINK, "host": "fw1"},
    "<189>1 2024-03-05T14:07:09Z web1 sshd 311 - - \ufefflogin accepted": {**LOCAL7, **SSHD},
    "37 <189>1 2024-03-05T14:07:09Z - - - - -": {**LOCAL7, "message": ""},
    r'<189>1 2024-03-05T14:07:09Z - - - ID7 [a@1 q="\"\]\\\n" e=""][o ip="1" x="y" ip="2"][z] [b]':
        {**LOCAL7, "msgid": "ID7", "message": "[b]", "structured_data":
            {"a@1": {"q": '"]\\\\n', "e": ""}, "o": {"ip": ["1", "2"], "x": "y"}, "z": {}}},
    '<189>1 2024-03-05T14:07:09Z - - - - [a b="cut': {**LOCAL7, "message": '[a b="cut'},
}


def test_each_message_is_read_in_the_form_that_it_has(app):
    events = app.transform(":pipe(parse.syslog { year = 2024 })", "\n".join(DATED))
    assert dict(zip(DATED, events)) == {line: {**AT, **fields} for line, fields in DATED.items()}


@pytest.mark.parametrize("line, fields", [
    ("<189>su[7]: failed", {"app": "su", "pid": "7", "message": "failed"}),
    ("<189>date=2024-03-05 action=deny", {"message": "date=2024-03-05 action=deny"}),
    ("<189>1 - web1 - - - - hi", {"host": "web1", "message": "hi"}),
])
def test_a_message_with_a_priority_needs_no_time(app, line, fields):
    [event] = app.transform(":pipe(parse.syslog())", line)
    assert event.pop("@timestamp") > "2025"
    assert event == {**LOCAL7, **fields}


def test_text_with_no_header_or_an_impossible_time_is_kept_and_marked(app):
    lines = ["just text", "<192>too high", "<13>Feb 30 14:07:09 web1 a: b",
             "<13>1 2024-13-05T14:07:09Z h a p m - hi", "<13>Mar  5 14:07:09 CST: %A-1-B: c"]
    events = app.transform(":pipe(parse.syslog())", "\n".join(lines))
    assert [event["message"] for event in events if "_error" in event] == lines
    assert 'the zone "CST" is ambiguous' in events[-1]["_error"]


def test_the_year_comes_from_the_file_and_the_tag_can_stay_in_the_message(app):
    path = app.write("in.log", "Mar  5 14:07:09 web1 sshd[311]: login accepted\n")
    os.utime(path, (1711000000, 1711000000))
    app.pipeline("""source.tail { paths = "in.log" }:pipe(parse.syslog { keep_tag = true })
        :to(sink.file { path = "out" })""")
    app.once()
    assert app.events("out") == [{**AT, **SSHD, "message": "sshd[311]: login accepted"}]


def test_a_real_syslog_matches_its_labels(app):
    text = real_log("Linux_2k.log").read_bytes()
    events = app.transform(":pipe(parse.syslog { year = 2005 })", text)
    with open(real_log("Linux_2k.log_structured.csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(events) == len(rows) == 2000
    for event, row in zip(events, rows):
        when = datetime.strptime(f"2005 {row['Month']} {row['Date']} {row['Time']}", "%Y %b %d %X")
        assert event["@timestamp"] == when.isoformat() + ".000Z"
        assert (event["host"], event["app"], event.get("pid", ""), event["message"]) == (
            row["Level"], row["Component"], row["PID"], row["Content"]
        )
