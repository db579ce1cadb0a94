"""What sink.hdfs and sink.s3 have in common, against the real servers."""

import json
import os
import random
import re
import time

import pytest
from harness import wait_for
from numbered import counts_add_up
from stores import (QUICKLY, S3, Gateway, Hdfs, feed, outbox, send, sink_status, stored_counts,
                    wait_for_delivery, wait_for_error)

KILLS = int(os.environ.get("RUNNEL_UPLOAD_KILLS", 6))


@pytest.fixture(scope="module", params=["hdfs", "s3"])
def kind(request):
    """HDFS goes first, because SeaweedFS holds its first upload until it has run for 15 s."""
    return request.param


@pytest.fixture
def store(kind, hdfs, s3):
    return Hdfs(hdfs) if kind == "hdfs" else S3(s3)


def test_every_format_arrives_whole(app, store):
    formats = {
        ".json": "",
        ".log": "format = format.text()",
        ".json.gz": 'compression = "gzip"',
        ".log.zst": 'format = format.text(), compression = "zstd"',
        ".avro": "format = format.avro()",
    }
    feed(app, 0, 3000)
    sinks = [store.sink(f'name = "{ending[1:]}", {options}') for ending, options in formats.items()]
    send(app, *sinks)
    assert "delivered 15000" in app.once().stderr
    assert {
        name[name.index("."):]: [record["n"] for record in records]
        for name, records in store.files().items()
    } == {ending: list(range(3000)) for ending in formats}
    assert not outbox(app)
    assert stored_counts(app)["waiting"] == 0


def test_files_can_be_sorted(app, store):
    numbers = random.Random(1).sample(range(2000), 2000)
    app.write("in.log", "".join(f'{{"n": {n}}}\n' for n in numbers))
    send(app, store.sink('sort = "n", format = format.avro()'))
    app.once()
    [records] = store.files().values()
    assert [record["n"] for record in records] == list(range(2000))


def test_awkward_values_stay_distinct_and_under_the_base(app, store):
    values = ["../up", "..", "/", "a:b", "a~3Ab", "a%3Ab", "a+b", "a b", "a;b", "a", "a?b#c&d=e",
              "_x", "é😀", "\0\n", "x" * 300, "x" * 301]
    for n, value in enumerate(values):
        feed(app, n, n + 1, key=value)
    app.append("in.log", '{"n": 16}\n')
    send(app, store.sink("uploads = 17", path="/%{key}"))
    app.once()
    folders = {records[0]["n"]: name.rpartition("/")[0] for name, records in store.files().items()}
    assert len(set(folders.values())) == len(values) + 1
    assert folders[16] == "Unknown"
    for n, value in enumerate(values[:-2]):
        assert not re.search(r"[%+:;/]|^[._]", folders[n])
        assert re.sub("~(..)", lambda escape: chr(int(escape[1], 16)), folders[n]) == value


def test_kills_lose_and_double_nothing(app, store):
    send(app, store.sink('roll = { events = 700 }, compression = "gzip"', path="/%{side}"))
    dice = random.Random(KILLS)
    for kill in range(KILLS):
        feed(app, kill * 1000, (kill + 1) * 1000, side=kill % 2)
        app.start()
        time.sleep(dice.uniform(0.05, 0.5))
        app.kill()
    app.once()
    assert store.numbers() == list(range(KILLS * 1000))
    assert not outbox(app)


def test_correcting_the_url_delivers_sealed_files_and_the_backlog(app, store):
    with Gateway(lambda call: (200, {}, "<html>Welcome</html>")) as wrong:
        send(app, store.sink("roll = { events = 100 }", url=[wrong.url]))
        feed(app, 0, 3500)
        app.start()
        wait_for_error(app, "check url")
        app.wait_for_checkpoint()
        sealed = len(outbox(app))
        feed(app, 3500, 6000)
        wait_for(lambda: sink_status(app)["waiting"] == 6000)
        app.wait_for_checkpoint()
        assert len(outbox(app)) == sealed
        assert sink_status(app)["delivered"] == 0 and counts_add_up(app.status())

        send(app, store.sink(f"uploads = 32, {QUICKLY}"))
        wait_for_delivery(app, 6000)
    assert sink_status(app)["state"] == "ok"
    assert store.numbers() == list(range(6000))


def test_a_stop_uploads_the_open_file_or_leaves_it_for_the_next_start(app, store):
    feed(app, 0, 100)
    send(app, store.sink())
    app.start()
    wait_for(lambda: sink_status(app)["waiting"] == 100 and outbox(app))
    assert store.names() == []
    app.stop()
    app.once()
    assert store.numbers() == list(range(100))


def test_the_state_folder_can_move_with_a_file_open_in_it(app, hdfs):
    store = Hdfs(hdfs)
    feed(app, 0, 100)
    send(app, store.sink())
    app.start()
    wait_for(lambda: outbox(app))
    app.wait_for_checkpoint()
    app.kill()
    assert stored_counts(app)["waiting"] == 100
    (app / ".runnel").rename(app / "elsewhere")
    app.cli("run", "pipeline.lua", "--once", "--state", "elsewhere")
    assert store.numbers() == list(range(100))


def test_a_sealed_file_that_is_deleted_is_counted_as_lost(app):
    with Gateway(lambda call: (503, {}, "")) as down:
        send(app, f'sink.hdfs {{ url = "{down.url}", path = "/logs", {QUICKLY} }}')
        feed(app, 0, 10)
        app.start()
        wait_for_error(app, "503")
        outbox(app)[0].unlink()
        wait_for(lambda: sink_status(app)["lost"] == 10)
        assert sink_status(app)["waiting"] == 0 and counts_add_up(app.status())


def test_s3_does_not_overwrite_an_object_whose_acknowledgement_was_lost(app, s3):
    store, answers = S3(s3), []

    def script(call):
        answers.append(call.to_s3(s3))
        return answers[-1] if len(answers) > 1 else None

    with Gateway(script) as gateway:
        feed(app, 0, 100)
        send(app, store.sink(url=[gateway.url]))
        app.once()
    assert [status for status, _, _ in answers] == [200, 412]
    assert store.numbers() == list(range(100))


def test_s3_waits_for_a_wrong_secret_to_be_corrected(app, s3):
    store = S3(s3)
    app.write("secret", "not-the-secret\n")
    feed(app, 0, 100)
    send(app, store.sink(f'auth = {{ aws = {{ secret_key = {{ file = "secret" }} }} }}, {QUICKLY}'))
    app.start()
    wait_for_error(app, "SignatureDoesNotMatch")
    assert "not-the-secret" not in app.log() + json.dumps(app.status())
    app.write("secret", "testsecret\n")
    wait_for_delivery(app, 100)
    assert store.numbers() == list(range(100))


def test_an_event_whose_key_would_be_too_long_goes_to_dead_letters(app, s3):
    store = S3(s3)
    feed(app, 0, 1, key="x" * 180)
    feed(app, 1, 2, key="short")
    send(app, store.sink(path="/%{key}" * 6))
    app.once(status=3)
    assert "1024 bytes" in app.dead_letters()[0]["reason"]
    assert store.numbers() == [1]


@pytest.mark.skipif("RUNNEL_SERVER_KILLS" not in os.environ, reason="set RUNNEL_SERVER_KILLS")
def test_killing_the_server_during_uploads_loses_and_doubles_nothing(app, store):
    send(app, store.sink('roll = { size = "2MiB", idle = "200ms" }'))
    app.start()
    kills, step = int(os.environ["RUNNEL_SERVER_KILLS"]), 100000
    for kill in range(kills):
        feed(app, kill * step, (kill + 1) * step, padding="x" * 200)
        wait_for(lambda: sink_status(app)["delivered"] > kill * step)
        store.server.kill()
        app.kill()
        app.start()
        store.server.start()
    wait_for_delivery(app, kills * step)
    app.stop()
    app.once()
    assert store.numbers() == list(range(kills * step))


@pytest.mark.parametrize("sink, message", [
    ('hdfs { url = "hdfs://127.0.0.1:8020", path = "/a" }', "HTTP address of the NameNode"),
    ('hdfs { url = "http://127.0.0.1:9870", path = "logs" }', "must start at the root"),
    ('hdfs { url = "http://127.0.0.1:9870", path = "/%H:%M" }', "refuses or mangles"),
    ('hdfs { url = "http://127.0.0.1:9870", path = "/a/../b" }', "cannot hold . or .."),
    ('hdfs { url = "http://127.0.0.1:9870", path = "/a", file_mode = "rw" }', "octal"),
    ('hdfs { url = "http://127.0.0.1:9870", path = "/a", user = "u", token_file = "t" }',
     "names its user"),
    ('s3 { url = "http://127.0.0.1:9000" }', "bucket must be"),
    ('s3 { url = "http://127.0.0.1:9000/b", path = "s3://b/logs" }', "part after the bucket"),
    ('s3 { url = "http://127.0.0.1:9000/b", roll = { size = 0 } }', "one request"),
])
def test_a_mistake_in_the_options_is_explained(app, sink, message):
    send(app, f"sink.{sink}")
    assert message in app.cli("check", "pipeline.lua", status=2).stderr
