"""enrich.host and enrich.customer."""

import json
import socket

import pytest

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
