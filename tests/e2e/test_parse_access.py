"""Formats of the user's own for httpd and nginx, and httpd's error log."""

import csv
from datetime import datetime

import pytest
from harness import real_log

AT = {"@timestamp": "2024-03-05T13:07:09.000Z"}
WHEN = "[05/Mar/2024:14:07:09 +0100]"
GET = {"method": "GET", "path": "/cart?id=7", "protocol": "HTTP/1.1", "status": 200, "bytes": 512}
REQUEST = f'{WHEN} "GET /cart?id=7 HTTP/1.1" 200 512'
EXTENDED = (
    r'%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %v %T %D %X'
    r' \"%{Content-Type}o\" \"%{cookie}n\" %I %O'
)


def read(app, parser, layout, *lines):
    return app.transform(f":pipe(parse.{parser} {{ format = [==[{layout}]==] }})", "\n".join(lines))


@pytest.mark.parametrize("layout, host", [
    ("extended", ' "www.shop.example"'), ("extended", ""), (EXTENDED, ""),
    (f'LogFormat "{EXTENDED}" long', ""),
])
@pytest.mark.parametrize("client, logged, agent", [
    ("192.0.2.7", "curl/8.5.0", "curl/8.5.0"), ("2001:db8::1", r'a \"b\"', 'a "b"'), ("pc", "", ""),
])
def test_the_extended_format_may_have_a_second_host(app, layout, host, client, logged, agent):
    line = f'{client} - ann {REQUEST} "-" "{logged}" shop.example{host}'
    assert read(app, "apache", layout, line + ' 0 8421 + "text/html" "-" 310 790') == [{
        **AT, **GET, "client": client, "user": "ann", "agent": agent, "server": "shop.example",
        **({"http_host": "www.shop.example"} if host else {}), "duration_s": 0, "duration_us": 8421,
        "connection_status": "+", "sent_content_type": "text/html", "bytes_received": 310,
        "bytes_sent": 790,
    }]


@pytest.mark.parametrize("layout, line, fields", [
    ("vhost_combined", f'shop:443 ::1 - - {REQUEST} "-" "-"',
     {**GET, "server": "shop", "port": 443, "client": "::1"}),
    ('%h %l %u %t "%r" %>s %O', f"pc - - {REQUEST}", {**GET, "client": "pc"}),
    ("%{X-Forwarded-For}i %t %m %U%q %H", f"a, b {WHEN} GET /x?y=1 HTTP/2",
     {"forwarded_for": "a, b", "method": "GET", "path": "/x", "query": "?y=1",
      "protocol": "HTTP/2"}),
    ('%t "%r" %s %b %U', f"{REQUEST} /cart", {**GET, "path_2": "/cart"}),
    ("%t %U%q 100%%", f"{WHEN} /x 100%", {"path": "/x"}),
    (r"%{%F %T}t.%{msec_frac}t %{%z}t\t%!200,304{User-Agent}i\t%{ms}T",
     "2024-03-05 14:07:09.000 +0100\ta b\t7", {"agent": "a b", "duration_ms": 7}),
    ("%{msec}t|%{id}C|%{UNIQUE_ID}e|%<s|%>s", "1709644029000|x y|-|302|200",
     {"cookie_id": "x y", "status": 302, "status_2": 200}),
])
def test_a_logformat_reads_what_it_would_write(app, layout, line, fields):
    assert read(app, "apache", layout, line) == [{**AT, **fields}]


def test_a_list_of_proxies_in_place_of_the_client_gives_the_first(app):
    assert read(app, "apache", "common", f"1.2.3.4, 5.6.7.8 - - {REQUEST}") == [
        {**AT, **GET, "client": "1.2.3.4", "forwarded_for": "1.2.3.4, 5.6.7.8"}
    ]


def test_a_column_too_many_is_not_taken_for_part_of_the_user(app):
    lines = [f"shop:80 1.2.3.4 - {user} {REQUEST}" for user in ("-", "ann")]
    assert [event["message"] for event in read(app, "apache", "common", *lines)] == lines


def test_nginx_reads_its_two_stock_formats_with_no_option(app):
    line = rf'::1 - - {REQUEST} "-" "a \x22b\x22"'
    known = {**AT, **GET, "client": "::1", "agent": 'a "b"'}
    events = app.transform(":pipe(parse.nginx())", f'{line}\n{line} "a, b"\n')
    assert events == [known, {**known, "forwarded_for": "a, b"}]


def test_a_log_format_directive_can_be_pasted_whole(app):
    layout = """log_format timed '$time_iso8601 $scheme://$host$uri$is_args$args '
        "rt=${request_time}s ua=$upstream_addr us=$upstream_status \\"$http_x_id\\"";"""
    start = "2024-03-05T14:07:09+01:00 https://shop/a"
    known = {**AT, "scheme": "https", "server": "shop", "path": "/a", "request_time": 0.25}
    assert read(
        app, "nginx", layout,
        f'{start}?b=1 rt=0.250s ua=a:80, b:80 : c:80 us=502, 404 : 200 "7"',
        f'{start} rt=0.250s ua=- us=- "-"',
    ) == [
        {**known, "query": "b=1", "upstream_addr": "a:80, b:80 : c:80",
         "upstream_status": "502, 404 : 200", "http_x_id": "7"},
        known,
    ]


def test_a_log_format_may_have_any_punctuation_and_empty_quoted_numbers(app):
    layout = '{"t":"$msec","n":"$gzip_ratio","s":$status,"ua":"$http_user_agent"}'
    line = r'{"t":"1709644029.000","n":"","s":200,"ua":"a \"b\""}'
    assert read(app, "nginx", layout, line) == [{**AT, "status": 200, "agent": 'a "b"'}]


@pytest.mark.parametrize("header, message, fields", [
    ("2024] [error]", "[client 2001:db8::1] File does not exist",
     {"level": "error", "client": "2001:db8::1"}),
    ("2024] [core:error] [pid 7:tid 140737354125312]",
     "(13)Permission denied: [client 2001:db8::1:5123] AH00035: access denied",
     {"module": "core", "level": "error", "pid": 7, "thread_id": 140737354125312,
      "client": "2001:db8::1", "client_port": 5123, "code": "AH00035"}),
    ("2024] [:trace1] [pid 7]", "mod_x.c(12): [client 192.0.2.7:80] hi",
     {"level": "trace1", "pid": 7, "client": "192.0.2.7", "client_port": 80}),
])
@pytest.mark.parametrize("clock", ["13:07:09", "13:07:09.000000"])
def test_error_logs_of_both_httpd_versions_are_read(app, clock, header, message, fields):
    line = f"[Tue Mar 05 {clock} {header} {message}"
    assert app.transform(":pipe(parse.apache_error())", line) == [
        {**AT, **fields, "message": message}
    ]


def test_a_real_error_log_matches_its_labels(app):
    events = app.transform(":pipe(parse.apache_error())", real_log("Apache_2k.log").read_bytes())
    with open(real_log("Apache_2k.log_structured.csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2000
    assert [(e["@timestamp"][:19], e["level"], e["message"]) for e in events] == [
        (datetime.strptime(row["Time"], "%c").isoformat(), row["Level"], row["Content"])
        for row in rows
    ]
