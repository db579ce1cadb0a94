"""Flume's and Info.nl's Avro records, read as a table defined over the old files would."""

import json

import avro.datafile
import avro.io
import avro.schema
import pytest

PLUGIN = "nl.info.flume."
APACHE_COLUMNS = (
    "ip identd user time method uri protocol statuscode bytesSend referer useragent servername "
    "extraservername timeSecond timeMicro connectionstatus connectiontype sessioncookie bytesIn "
    "bytesOut"
).split()
RECORDS = {
    "avro_event": ("Event", ["body"]),
    "string_event": ("Event", ["body"]),
    "java": (PLUGIN + "JavaEvent", "original timestamp datetime loglevel appservername classname "
             "thread message".split()),
    "syslog": (PLUGIN + "SyslogEvent", "original timestamp datetime hostname message".split()),
    "apache": (PLUGIN + "ApacheEvent", ["original", *APACHE_COLUMNS]),
}


def table_schema(layout):
    name, columns = RECORDS[layout]
    types = {"timestamp": "long", "statuscode": "int"}
    if layout == "avro_event":
        types["body"] = "bytes"
    fields = [{"name": "headers", "type": {"type": "map", "values": "string"}}]
    fields += [{"name": column, "type": types.get(column, "string")} for column in columns]
    return avro.schema.parse(json.dumps({"type": "record", "name": name, "fields": fields}))


def records(app, layout, text, steps, source='fields = { host = "relay" }'):
    app.write("in.log", text)
    app.pipeline(f"""
      local layout = require "runnel.layout"
      local avro = format.avro {{ schema = layout.schema.{layout} }}
      source.tail {{ paths = "in.log", {source} }}{steps}
        :to(sink.directory {{ path = "out/%Y-%m-%d", format = avro }})
    """)
    app.once()
    table, found = table_schema(layout), []
    for path in app.published("out"):
        reader = avro.io.DatumReader(readers_schema=table)
        with avro.datafile.DataFileReader(open(path, "rb"), reader) as file:
            assert avro.schema.parse(file.schema).canonical_form == table.canonical_form
            found += file
    return found


@pytest.mark.parametrize(
    "layout, body", [("avro_event", b"caf\xc3\xa9 \xff"), ("string_event", "café \ufffd")]
)
def test_an_event_record_has_the_text_and_every_field_as_a_header(app, layout, body):
    source = 'fields = { host = "web1", body = \'say "hi"\', port = 80, tags = { "a" } }'
    headers = {"host": "web1", "body": 'say "hi"', "port": "80", "tags": '["a"]'}
    assert records(app, layout, b"caf\xc3\xa9 \xff\n", "", source) == [
        {"headers": headers, "body": body}
    ]


@pytest.mark.parametrize("message", ["Slow call", "a|b\n\tat Cart.add(Cart.java:7)\n"])
@pytest.mark.parametrize("zone, hour", [("UTC", 13), ("Europe/Amsterdam", 14)])
def test_a_glassfish_record_fills_the_java_columns(app, message, zone, hour):
    app.env["TZ"] = zone
    text = ("[#|2024-03-05T14:07:09.250+0100|WARNING|glassfish3.1.2|com.example.Cart|"
            f"_ThreadID=7;_ThreadName=http-2;|{message}|#]")
    source = 'multiline = { terminator = "|#]" }, fields = { timestamp = 5 }'
    assert records(app, "java", text + "\n\n", ":pipe(layout.java())", source) == [{
        "headers": {"timestamp": "5"}, "original": text, "timestamp": 1709644029250,
        "datetime": f"2024-03-05 {hour}:07:09", "loglevel": "WARNING",
        "appservername": "glassfish3.1.2", "classname": "com.example.Cart",
        "thread": "_ThreadID=7;_ThreadName=http-2;", "message": message,
    }]


REQUEST = ('192.0.2.7 - ann [05/Mar/2024:14:07:09 +0100] "GET /cart?id=7 HTTP/1.1" 200 512 "-" '
           '"curl/8.5.0" shop.example "www.shop.example" 0 8421 + "text/html" "-" 310 790')
VALUES = dict(zip(APACHE_COLUMNS, [
    "192.0.2.7", "-", "ann", "05/Mar/2024:14:07:09 +0100", "GET", "/cart?id=7", "HTTP/1.1", 200,
    "512", "-", "curl/8.5.0", "shop.example", "www.shop.example", "0", "8421", "+", "text/html",
    "-", "310", "790",
]))


@pytest.mark.parametrize(
    "old, new, changes",
    [
        ("", "", {}),
        (' "www.shop.example"', "", {"extraservername": ""}),
        ("192.0.2.7", "2001:db8::7", {"ip": "2001:db8::7"}),
        ("curl/8.5.0", r'say \"hi\"', {"useragent": r'say \"hi\"'}),
        ("text/html", "", {"connectiontype": ""}),
        ("?id=7", "?q=a b", {"uri": "/cart?q=a b"}),
        ("GET /cart?id=7 HTTP/1.1", r"\x16", {"method": "", "uri": r"\x16", "protocol": ""}),
        (REQUEST[REQUEST.index(" shop"):], "", dict.fromkeys(APACHE_COLUMNS[11:], "")),
    ],
)
def test_an_access_line_fills_the_apache_columns_as_logged(app, old, new, changes):
    line = REQUEST.replace(old, new)
    assert records(app, "apache", line + "\n", ":pipe(layout.apache())") == [
        {"headers": {"host": "relay"}, "original": line, **VALUES, **changes}
    ]
    assert app.published("out/2024-03-05")


@pytest.mark.parametrize(
    "line, timestamp, hostname, message, customer",
    [
        ("Mar  5 14:07:09 web1 sshd[311]: login accepted", 1709647629000, "web1",
         "sshd[311]: login accepted", "shop"),
        ("2024-03-05T15:07:09+01:00 WEB1.example.net cron: run", 1709647629000, "WEB1.example.net",
         "cron: run", "shop"),
        ("Mar  5 14:07:09", 1709647629000, "", "", "operations"),
        ("no date starts this line", 0, "", "no date starts this line", "operations"),
        ("too short", 0, "", "", "operations"),
    ],
)
def test_a_syslog_line_names_its_own_host(app, line, timestamp, hostname, message, customer):
    app.write("customers.conf", "shop: web1\noperations: relay\n")
    steps = ':pipe(layout.syslog { year = 2024 }):pipe(enrich.customer { file = "customers.conf" })'
    (record,) = records(app, "syslog", line + "\n", steps)
    assert ("_error" in record["headers"]) == (timestamp == 0)
    record["headers"].pop("_error", None)
    assert record == {
        "headers": {"host": hostname or "relay", "customer": customer}, "original": line,
        "timestamp": timestamp, "datetime": "2024-03-05 14:07:09" if timestamp else "",
        "hostname": hostname, "message": message,
    }


@pytest.mark.parametrize("layout", ["java", "apache", "syslog"])
def test_a_line_that_does_not_parse_is_written_with_empty_columns(app, layout):
    (record,) = records(app, layout, "garbage\n", f":pipe(layout.{layout}())")
    assert f"layout.{layout}" in record.pop("headers")["_error"]
    assert record.pop("original") == "garbage"
    assert set(record.values()) == {"", 0}
    assert app.published("out/Unknown")
