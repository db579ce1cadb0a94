"""sink.elasticsearch against a real OpenSearch."""

import json
import os
import random
import time

import pytest
from harness import wait_for
from numbered import counts_add_up, numbered, text_of
from scripted import trouble
from searching import Cluster


@pytest.fixture
def cluster(opensearch):
    return Cluster(opensearch.url)


TAIL = 'source.tail { paths = "in.log" }'
TIMED = TAIL + ':pipe(parse.json()):pipe(parse.time { field = "at" })'


def test_events_land_in_the_index_of_their_own_day_with_a_date_to_search_by(app, cluster):
    app.write("in.log", '{"at":"2024-03-05T23:59:59Z","n":1}\n{"at":"2024-03-06T00:00:00Z","n":2}\n'
                        '{"at":"never","n":3}\n')
    gzip = 'compression = "gzip", format = format.json { fields = { "n" } }'
    app.pipeline(f'{TIMED}:to({cluster.sink("-%Y.%m.%d", gzip)})')
    app.once()
    assert {hit["_source"]["n"]: hit["_index"][10:] for hit in cluster.hits()} == {
        1: "2024.03.05", 2: "2024.03.06", 3: "unknown"}
    fields = cluster.ask("GET", f"{cluster.name}*/_field_caps?fields=@timestamp")["fields"]
    assert list(fields["@timestamp"]) == ["date"]


def test_distinct_values_get_distinct_valid_indexes(app, cluster):
    values = ["shop", "Shop", "a b,<|>*/\"É", "unknown", None, " " * 150, " " * 149 + "x"]
    app.write("in.log", text_of(json.dumps({"app": value}) for value in values))
    app.pipeline(f'{TAIL}:pipe(parse.json()):to({cluster.sink("-%{app}")})')
    app.once()
    indexes = {hit["_source"]["app"]: hit["_index"][10:] for hit in cluster.hits()}
    assert len(set(indexes.values())) == len(values)
    assert (indexes["shop"], indexes["Shop"][:5], indexes[None]) == ("shop", "shop^", "unknown")


def test_a_data_stream_takes_the_events(app, cluster):
    cluster.ask("PUT", f"_index_template/{cluster.name}",
                {"index_patterns": [cluster.name], "data_stream": {}})
    app.write("in.log", "a\nb\n")
    app.pipeline(f"{TAIL}:to({cluster.sink()})")
    app.once()
    assert {(hit["_index"][:4], hit["_source"]["message"]) for hit in cluster.hits()} == {
        (".ds-", "a"), (".ds-", "b")}


def test_the_logstash_layout_is_flumes(app, cluster):
    fields = {"at": "2024-03-05T14:07:09Z", "source": "shop", "type": "log", "host": "web1"}
    app.write("in.log", json.dumps({**fields, "message": "disk full"}) + "\n")
    layout = 'layout = "logstash"'
    app.pipeline(f"{TIMED}:to({cluster.sink('', layout)})")
    app.once()
    assert cluster.documents() == [{
        "@timestamp": "2024-03-05T14:07:09.000Z", "@message": "disk full", "@source": "shop",
        "@type": "log", "@source_host": "web1", "@fields": fields}]


def test_flattening_and_replacing_dots_avoid_conflicts_and_lose_no_value(app, cluster):
    app.write("in.log", '{"user":"ann","app":"x","app.name":"y","app_name":"z"}\n'
                        '{"user":{"id":7,"at":{"a.b":1}},"list":[{"c.d":{"e":2}}]}\n')
    options = 'flatten = "_", replace_dots = "_", format = format.json { timestamp = false }'
    app.pipeline(f"{TAIL}:pipe(parse.json()):to({cluster.sink('', options)})")
    app.once()
    assert sorted(cluster.documents(), key=len) == [
        {"user_id": 7, "user_at_a_b": 1, "list": [{"c_d_e": 2}]},
        {"user": "ann", "app": "x", "app_name": "y", "app_name_": "z"}]


@pytest.mark.parametrize("running", [True, False])
def test_a_mapping_conflict_is_a_dead_letter_that_replays_through_the_fixed_script(
        app, cluster, running):
    def save(script):
        app.pipeline(f'local s = {TAIL}:pipe(parse.json()){script}\n'
                     f's:to(sink.file {{ path = "copy" }}) s:to({cluster.sink()})')

    app.write("in.log", '{"user":"ann"}\n{"user":{"name":"bob"}}\n{"user":"cy"}\n')
    save("")
    assert "delivered 5" in app.once(status=3).stderr
    [letter] = app.dead_letters()
    assert (letter["place"], letter["fields"]) == ("sink elasticsearch", {"user": {"name": "bob"}})
    assert "mapper_parsing_exception: failed to parse field [user]" in letter["reason"]

    save(':pipe(function(e) if type(e.user) ~= "string" then e.user = e.user.name end end)')
    if running:
        app.start()
    assert "replayed 1, new dead letters 0" in app.cli("dead-letters", "replay").stdout
    wait_for(lambda: cluster.count() == 3)
    assert sorted(document["user"] for document in cluster.documents()) == ["ann", "bob", "cy"]
    assert (len(app.lines("copy")), app.dead_letters()) == (3, [])


@pytest.mark.parametrize("block, unblock, words", [
    (("PUT", "_settings", {"blocks.write": True}), ("PUT", "_settings", {"blocks.write": False}),
     "cluster_block_exception"),
    (("POST", "_close", None), ("POST", "_open", None), "index_closed_exception"),
])
def test_events_wait_for_an_index_that_takes_no_writes(app, cluster, block, unblock, words):
    cluster.ask("PUT", cluster.name)
    cluster.ask(block[0], f"{cluster.name}/{block[1]}", block[2])
    app.write("in.log", text_of(numbered(0, 100)))
    app.pipeline(f"{TAIL}:to({cluster.sink()})")
    app.start()
    trouble(app, words)
    cluster.ask(unblock[0], f"{cluster.name}/{unblock[1]}", unblock[2])
    wait_for(lambda: app.status()["counts"]["delivered"] == 100)
    assert (cluster.messages(), app.dead_letters()) == (numbered(0, 100), [])


def test_identical_lines_at_the_same_offset_of_a_truncated_file_are_both_kept(app, cluster):
    app.write("in.log", "same\nand more\n")
    app.pipeline(f"{TAIL}:to({cluster.sink()})")
    app.once()
    app.write("in.log", "same\n")
    app.once()
    assert cluster.messages() == ["and more", "same", "same"]


def test_kills_neither_lose_nor_double_an_event(app, cluster):
    total, kills = int(os.environ.get("RUNNEL_INDEX_EVENTS", 12000)), 6
    app.pipeline('require("runnel.engine").configure { checkpoint = "100ms" } '
                 f'{TAIL}:to({cluster.sink("", "batch = { events = 500 }")})')
    for turn in range(kills):
        app.append("in.log", text_of(numbered(total * turn // kills, total * (turn + 1) // kills)))
        app.start()
        time.sleep(random.uniform(0, 0.3))
        app.kill()
    app.start()
    wait_for(lambda: app.status()["counts"]["delivered"] == total)
    assert counts_add_up(app.status())
    assert cluster.messages() == numbered(0, total)
