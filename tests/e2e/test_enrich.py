"""runnel.enrich, but for the matching of enrich.lookup."""

import json
import socket
import time
import uuid

import pytest
from harness import wait_for

RULES = """\
# who runs where
shop: web1\u00a0WEB2.example.net 10.0.0.1 2001:db8::1

  Big Bank :\tdb.bank.example   10.0.0.2,app.bank.example  # the old ones
blog:db.blog.example
nobody:
"""
CUSTOMERS = {
    "WEB1": "shop", "web1.example.net": "shop", "Web2.other.org": "shop", "web2": "shop",
    "10.0.0.1": "shop", "10.0.0.2": "Big Bank", "10.0.0.3": "UNKNOWN", "10": "UNKNOWN",
    "2001:DB8::1": "shop", "db.bank.example.": "Big Bank", "db.blog.example": "blog",
    "db": "UNKNOWN", "db.other.example": "UNKNOWN", "app": "Big Bank", "old": "UNKNOWN",
    "": "UNKNOWN", 7: "UNKNOWN", None: "UNKNOWN",
}


def test_the_host_name_goes_only_where_there_is_none(app):
    steps = ":pipe(parse.json()):pipe(enrich.host())"
    events = app.transform(steps, '{"host":"relay"}\n{"a":1}\n{}\n')
    assert [event["host"] for event in events] == ["relay"] + [socket.gethostname()] * 2


@pytest.mark.parametrize(
    "rules", [RULES, "\ufeff" + RULES.replace("\n", "\r\n")], ids=["lf", "crlf"]
)
def test_a_customer_is_found_by_full_name_or_an_unambiguous_short_one(app, rules):
    app.write("customers.conf", rules)
    lines = [json.dumps({"host": host, "customer": "stale"}) for host in CUSTOMERS] + ["{}"]
    steps = ':pipe(parse.json()):pipe(enrich.customer { file = "customers.conf" })'
    events = app.transform(steps, "\n".join(lines))
    assert [event["customer"] for event in events] == [*CUSTOMERS.values(), "UNKNOWN"]


def test_the_customer_fields_and_default_can_be_changed(app):
    app.write("c.conf", "shop: web1\nblog: web1\n")
    steps = """:pipe(enrich.customer {
        file = "c.conf", host_field = "_raw", field = "owner", default = "none" })"""
    assert [event["owner"] for event in app.transform(steps, "web1\nweb9\n")] == ["blog", "none"]
    assert "c.conf:2 gives web1 to blog, in place of shop" in app.once().stderr


@pytest.mark.parametrize("line", ["blog web2", ": web2", "blog: web*", "blog: web2;web3"])
def test_a_malformed_rule_is_refused_by_file_and_line(app, line):
    app.write("c.conf", f"shop: web1\n\n{line}\n")
    app.pipeline('source.stdin():pipe(enrich.customer { file = "c.conf" }):to(sink.null())')
    assert "c.conf:3: " in app.cli("check", "pipeline.lua", status=2).stderr


def test_the_host_name_replaces_another_unless_that_is_preserved(app):
    steps = ":pipe(parse.json()):pipe(enrich.host { preserve = false })"
    assert app.transform(steps, '{"host":"relay"}')[0]["host"] == socket.gethostname()


def test_hosts_with_no_customer_show_in_the_status(app):
    app.write("c.conf", "shop: web1\n")
    app.write("in.log", '{"host":"web1"}\n{"host":"db"}\n{"host":"db"}\n{}\n{"host":[1]}\n')
    app.pipeline("""source.tail { paths = "in.log" }:pipe(parse.json())
        :pipe(enrich.customer { file = "c.conf" }):to(sink.file { path = "out" })""")
    app.start()
    app.wait_for_lines("out", 5)
    [metric] = app.status()["metrics"]
    assert (metric["name"], metric["values"]) == ("customer_unmatched", {"db": 2, "(none)": 2})
    assert "  db  2\n" in app.cli("status").stdout


RULE_FILES = {
    "customer": ('customer { file = "rules", host_field = "_raw", field = "v" }', "{}: web1\n"),
    "static_file": ('static_file { file = "rules" }', "v={}\n"),
    "lookup": ('lookup { file = "rules", key = "_raw" }', "host,v\nweb1,{}\n"),
}


@pytest.mark.parametrize("kind", RULE_FILES)
def test_a_saved_rule_file_goes_live_and_an_emptied_one_does_not(app, kind):
    step, rules = RULE_FILES[kind]
    app.write("rules", rules.format("old"))
    app.write("in.log", "web1\n")
    app.pipeline(f"""source.tail {{ paths = "in.log" }}:pipe(enrich.{step})
        :to(sink.file {{ path = "out" }})""")
    app.start()
    app.wait_for_lines("out", 1)

    app.write("rules", "# nothing yet\n")
    wait_for(lambda: "has no rules" in app.status().get("reload_error", ""), "the refusal")
    app.append("in.log", "web1\n")
    app.wait_for_lines("out", 2)

    app.write("rules", rules.format("new"))
    wait_for(lambda: app.status()["reloads"] > 0, "the reload")
    app.append("in.log", "web1\n")
    app.wait_for_lines("out", 3)
    assert [event["v"] for event in app.events("out")] == ["old", "old", "new"]


@pytest.mark.parametrize("kind", RULE_FILES)
def test_a_missing_rule_file_is_refused(app, kind):
    app.pipeline(f"source.stdin():pipe(enrich.{RULE_FILES[kind][0]}):to(sink.null())")
    assert "rules: No such file" in app.cli("check", "pipeline.lua", status=2).stderr


@pytest.mark.parametrize("option, kept", [("", "mine"), ("preserve = false", "ams")])
@pytest.mark.parametrize("step", ['static_file { file = "s.conf",', "static { fields = FIELDS,"])
def test_static_fields_are_whole_and_by_default_leave_what_is_there(app, step, option, kept):
    app.write("s.conf", "\ufeff# site\r\ndc=ams\r\n\r\n url = /a?b=c#d \r\nempty=")
    step = step.replace("FIELDS", '{ dc = "ams", url = "/a?b=c#d", empty = "" }')
    events = app.transform(f":pipe(parse.json()):pipe(enrich.{step} {option} }})",
                           '{"dc":"mine"}\n{}\n')
    assert [(e["dc"], e["url"], e["empty"]) for e in events] == [
        (kept, "/a?b=c#d", ""), ("ams", "/a?b=c#d", ""),
    ]


def test_a_static_value_may_be_quoted_or_have_a_comment(app):
    app.write("s.conf", """a=ams  # checked\nb = " x # y " # z\nc='q'\nd = #fff\ne="a" or "b"\n""")
    [event] = app.transform(':pipe(enrich.static_file { file = "s.conf" })', "line")
    assert [event[name] for name in "abcde"] == ["ams", " x # y ", "q", "#fff", '"a" or "b"']


@pytest.mark.parametrize("line", ["no value", "=ams"])
def test_a_malformed_static_line_is_refused_by_file_and_line(app, line):
    app.write("s.conf", f"a=1\n\n{line}\nb=2\n")
    app.pipeline('source.stdin():pipe(enrich.static_file { file = "s.conf" }):to(sink.null())')
    assert "s.conf:3: " in app.cli("check", "pipeline.lua", status=2).stderr


def test_the_timestamp_is_the_present_and_replaces_a_value_unless_preserved(app):
    steps = """:pipe(parse.json()):pipe(enrich.timestamp())
        :pipe(enrich.timestamp { field = "first", preserve = true })"""
    before = int(time.time() * 1000)
    old, new = app.transform(steps, '{"timestamp":1,"first":1}\n{}\n')
    assert old["first"] == 1
    assert before <= old["timestamp"] <= new["first"] <= time.time() * 1000


def test_ids_are_well_formed_distinct_and_preserved(app):
    steps = """:pipe(parse.json()):pipe(function(e, emit) emit {} emit {} end)
        :pipe(enrich.uuid()):pipe(enrich.uuid { field = "key", prefix = "k-" })"""
    first, *events = app.transform(steps, '{"id":"mine"}\n' + "{}\n" * 500)
    assert first["id"] == "mine" and first["key"].startswith("k-")
    ids = {e["id"] for e in events} | {e["key"][2:] for e in events}
    assert len(ids) == 2 * 1502
    assert all(str(uuid.UUID(each)) == each and uuid.UUID(each).version == 4 for each in ids)


def test_an_event_that_is_read_again_after_a_crash_gets_the_same_id(app):
    app.write("in.log", "first\n")
    app.pipeline("""source.tail { paths = "in.log" }:pipe(enrich.uuid()):pipe(function(e)
          if e._raw ~= "second" then return end
          local seen = assert(io.open("seen", "a"))
          seen:write(e.id, "\\n")
          seen:close()
          while not io.open("go") do end
        end):to(sink.file { path = "out" })""")
    app.start()
    app.wait_for_lines("out", 1)
    app.wait_for_checkpoint()
    app.append("in.log", "second\n")
    [before] = app.wait_for_lines("seen", 1)
    app.kill()
    app.write("go", "")
    app.once()
    assert app.lines("seen") == [before, before]
    assert app.events("out")[1]["id"] == before


def test_a_regex_extracts_fields_from_the_events_that_match_and_leaves_the_rest(app):
    steps = r""":pipe(require("runnel.step").choose(
        function(e) return require("runnel.re").find(e._raw, [[id=\d]]) ~= nil end,
        { [true] = parse.regex { pattern = [[id=(?<id>\d+)]] } }))"""
    events = app.transform(steps, "a id=7 id=8\nother\n")
    assert [(e.get("id"), e["message"], e.get("_error")) for e in events] == [
        ("7", "a id=7 id=8", None), (None, "other", None),
    ]


def test_a_customer_is_found_by_any_spelling_of_an_ipv6_address(app):
    app.write("c.conf", "shop: 2001:db8::1 ::ffff:10.0.0.1\n")
    steps = ':pipe(enrich.customer { file = "c.conf", host_field = "_raw" })'
    hosts = "2001:DB8:0::1\n2001:0db8:0:0:0:0:0:0001\n::ffff:a00:1\n2001:db8::1:0\n"
    assert [e["customer"] for e in app.transform(steps, hosts)] == ["shop"] * 3 + ["UNKNOWN"]
