"""enrich.lookup."""

import ipaddress
import random

import pytest

FROM_FILE = ':pipe(enrich.lookup { key = "_raw", file = "rules.csv", default = "none" })'
CLEAN = 'range,region\n10.0.0.0/8,north\n10.1.0.0/16,"Bergen, NH"\n2001:db8::/32,six\nweb1,lab\n'
REGIONS = {
    "10.2.0.1": "north", "10.1.255.255": "Bergen, NH", "::ffff:10.1.0.0": "Bergen, NH",
    "2001:DB8:0::1": "six", " WEB1 ": "lab", "11.0.0.0": "none", "10.1": "none", "web": "none",
}


@pytest.mark.parametrize("rules", [
    CLEAN,
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    '# regions\n\n range ; region ;\n10.0.0.0/8 ;\u00a0north;\n;;\n10.1.0.0/16;Bergen, NH\n'
    '2001:DB8::/32; "six" \nWeb1;lab\nweb1;lab',
    CLEAN.replace(",", "\t").replace("\t NH", ", NH"),
    "," + CLEAN.replace("\n", "\n,"),
], ids=["clean", "windows", "untidy", "tabs", "empty first column"])
def test_a_rule_file_matches_words_and_the_narrowest_range(app, rules):
    app.write("rules.csv", rules)
    events = app.transform(FROM_FILE, "\n".join(REGIONS))
    assert [event["region"] for event in events] == [*REGIONS.values()]


def test_nested_ranges_give_the_longest_prefix_as_python_finds_it(app):
    chance = random.Random(1)

    def address():
        bits = chance.getrandbits(128) & chance.getrandbits(128) & chance.getrandbits(128)
        if chance.random() < 0.5:
            return ipaddress.IPv4Address(bits >> 96)
        return ipaddress.IPv6Address(bits)

    addresses = [address() for _ in range(600)]
    networks = {ipaddress.ip_network("::/0")} | {
        ipaddress.ip_network((each, chance.randint(4, each.max_prefixlen)), strict=False)
        for each in addresses[:200] * 2
    }
    app.write("rules.csv", "range,region\n" + "".join(f"{each},{each}\n" for each in networks))
    expected = [
        str(max((n for n in networks if each in n), key=lambda n: n.prefixlen, default="none"))
        for each in addresses
    ]
    events = app.transform(FROM_FILE, "\n".join(map(str, addresses)))
    assert [event["region"] for event in events] == expected and "none" in expected


def test_columns_are_chosen_by_name_and_an_empty_cell_sets_nothing(app):
    app.write("rules.csv", 'Team,Host,Note,Rack\n"a ""b""\nc",web1,x,7\nd,web2,y,\n')
    steps = """:pipe(enrich.lookup {
        key = "_raw", file = "rules.csv", key_column = "host", columns = { "team", "rack" } })"""
    events = app.transform(steps, "web1\nweb2\nweb3\n")
    assert [{k: e[k] for k in e.keys() - {"@timestamp", "message"}} for e in events] == [
        {"team": 'a "b"\nc', "rack": "7"}, {"team": "d"}, {},
    ]


def test_a_table_gives_values_or_fields_and_can_preserve_and_mind_case(app):
    steps = """:pipe(parse.json()):pipe(enrich.lookup {
        key = "k", field = "v", preserve = true, ignore_case = false, default = { v = false },
        table = { [404] = "gone", a = 1, A = { v = 2.5 } } })"""
    lines = '{"k":404}\n{"k":"404"}\n{"k":"a"}\n{"k":"A"}\n{"k":"a","v":"mine"}\n{}\n'
    assert [e["v"] for e in app.transform(steps, lines)] == ["gone", "gone", 1, 2.5, "mine", False]


@pytest.mark.parametrize("rules, message", [
    ("", "has no rules"),
    ("range,region\n\n", "has no rules"),
    ("10.0.0.0/8,north\n", "rules.csv:1: the first row must name the columns"),
    ("Regions\nrange,region\na,b\n", "rules.csv:1: the first row must name a key column"),
    ("range,a,A\nx,y,z\n", 'rules.csv:1: two columns are named "A"'),
    ('range,region\na,"b\nc"\n10.0.0.0/33,x\n', 'rules.csv:4: "10.0.0.0/33" is not a range'),
    ("range,region\n10.0.0.0/8,a\n10.1.0", "rules.csv:3: the header has 2 columns, and this row 1"),
    ("range,region\na,b,c\n", "rules.csv:2: the header has 2 columns, and this row 3"),
    ("range,region\n,b\n", "rules.csv:2: this row has no key"),
    ('range,region\na,"b\n', "rules.csv:2: a quoted cell"),
    ("range,region\na,b\nA,c\n", 'rules.csv:3: "A" is the same key as "a"'),
    ("range,region\n::1/128,b\n0::1,c\n", 'rules.csv:3: "0::1" is the same key'),
])
def test_a_faulty_rule_file_is_refused_with_its_line(app, rules, message):
    app.write("rules.csv", rules)
    app.pipeline(f"source.stdin(){FROM_FILE}:to(sink.null())")
    assert message in app.cli("check", "pipeline.lua", status=2).stderr


TYPED = """:pipe(enrich.lookup {
    key = "_raw", file = "rules.csv", types = { size = "integer", share = "float" } })"""


def test_typed_columns_give_numbers(app):
    app.write("rules.csv", "key,Size,share,zip\na, -5000 ,2.5,01\nb,,1e-1,02\n")
    events = app.transform(TYPED, "a\nb\n")
    assert [(e.get("Size"), e["share"], e["zip"]) for e in events] == [
        (-5000, 2.5, "01"), (None, 0.1, "02"),
    ]


@pytest.mark.parametrize("cells", ["5MB,1", "1.5,1", "0x10,1", "9" * 17 + ",1", "1,nan", "1,1e999"])
def test_a_cell_that_is_not_of_its_type_is_refused_with_its_line(app, cells):
    app.write("rules.csv", f"key,size,share\na,1,1\nb,{cells}\n")
    app.pipeline(f"source.stdin(){TYPED}:to(sink.null())")
    message = app.cli("check", "pipeline.lua", status=2).stderr
    assert "rules.csv:3: " in message and "but must be a" in message
