"""HDFS and OpenSearch at once, through kills and outages. docs/developing.md lists the sizes."""

import json
import os
import random
import re
import time
from pathlib import Path

import pytest
from harness import wait_for
from numbered import counts_add_up
from searching import Cluster
from stores import Gateway, Hdfs

EVENTS = int(os.environ.get("RUNNEL_TOGETHER_EVENTS", 10_000))
KILLS = int(os.environ.get("RUNNEL_TOGETHER_KILLS", 4))
OUTAGES = int(os.environ.get("RUNNEL_TOGETHER_OUTAGES", 0))
BACKLOG_BYTES = int(os.environ.get("RUNNEL_TOGETHER_BACKLOG_MB", 12)) * 10**6
SEED = int(os.environ.get("RUNNEL_CRASH_SEED", random.randrange(1 << 32)))


def feed(app, first, last, width=60):
    for start in range(first, last, 10_000):
        app.append("in.log", "".join(
            f'{{"n":{n},"at":"2024-03-0{n % 3 + 1}T10:00:00Z",'
            f'"pad":"{os.urandom(width // 2).hex()}"}}\n'
            for n in range(start, min(start + 10_000, last))))


def send(app, store, cluster, hdfs_url=None):
    archive = store.sink('format = format.avro(), roll = { age = "1s" }',
                         "/dt=%Y-%m-%d", hdfs_url)
    app.pipeline(f"""require("runnel.engine").configure {{ checkpoint = "300ms" }}
        local events = source.tail {{ paths = "in.log" }}
          :pipe(parse.json()):pipe(parse.time {{ field = "at" }})
        events:to({archive})
        events:to({cluster.sink("-%Y.%m.%d", 'format = format.json { fields = "n" }')})""")


def sink_status(app, name):
    return next(sink for sink in app.status()["sinks"] if sink["name"] == name)


def wait_for_delivery(app, name, count):
    """Waits for as long as there is progress."""
    delivered = -1
    while delivered < count:
        before = delivered
        wait_for(lambda: sink_status(app, name)["delivered"] > before, f"{name} to deliver more")
        delivered = sink_status(app, name)["delivered"]
        time.sleep(0.05)


def assert_each_once(store, cluster, count):
    assert sorted(document["n"] for document in cluster.documents()) == list(range(count))
    assert store.numbers() == list(range(count))


def test_both_hold_each_event_once_after_kills_of_the_agent_and_the_servers(app, hdfs, opensearch):
    print("RUNNEL_CRASH_SEED", SEED)
    dice, store, cluster = random.Random(SEED), Hdfs(hdfs), Cluster(opensearch.url)
    send(app, store, cluster)
    outages = dict(zip(dice.sample(range(KILLS), 2 * OUTAGES), [hdfs, opensearch] * OUTAGES))
    slices = 10 * KILLS
    for kill in range(KILLS):
        app.start()
        dies_at = dice.randrange(3, 10)
        for step in range(10):
            at = 10 * kill + step
            feed(app, EVENTS * at // slices, EVENTS * (at + 1) // slices)
            if step == dies_at and kill in outages:
                outages[kill].kill()
            time.sleep(dice.uniform(0, 0.25))
        # Half of the time the agent lives to see the server come back.
        if kill in outages and kill % 2:
            outages[kill].start()
            time.sleep(dice.uniform(0, 3))
        app.kill()
        if kill in outages and not outages[kill].running:
            outages[kill].start()

    app.start()
    for name in ("hdfs", "elasticsearch"):
        wait_for_delivery(app, name, EVENTS)
    status = app.status()
    app.stop()
    assert counts_add_up(status) and app.dead_letters() == []
    assert_each_once(store, cluster, EVENTS)


def peak_memory_mib(app):
    status = Path(f"/proc/{app.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.fixture
def stopwatch():
    """Prints how long each part took, for `pytest -s`."""
    last = [time.monotonic()]

    def note(what):
        print(f"{time.monotonic() - last[0]:8.2f} s  {what}")
        last[0] = time.monotonic()
    return note


def test_one_sink_goes_on_while_the_other_is_down_and_a_corrected_url_delivers_the_backlog(
        app, hdfs, opensearch, stopwatch):
    width = 4000
    count, store, cluster = BACKLOG_BYTES // width, Hdfs(hdfs), Cluster(opensearch.url)
    feed(app, 0, count, width)
    stopwatch(f"writing {count} events")
    with Gateway(lambda call: None) as dead:
        send(app, store, cluster, hdfs_url=[dead.url])
        app.start()
        wait_for_delivery(app, "elasticsearch", count)
        stopwatch("indexing them with HDFS down")
        wait_for(lambda: dead.url in app.cli("status").stdout, "the status to name the address")
        app.wait_for_checkpoint()
        stuck, peak = sink_status(app, "hdfs"), peak_memory_mib(app)
        assert (stuck["delivered"], stuck["waiting"]) == (0, count)
        app.kill()
        stopwatch(f"{json.dumps(stuck)}; peak memory {peak:.0f} MiB")
        app.start()
        assert sink_status(app, "hdfs")["waiting"] == count
        stopwatch("restarting")

    send(app, store, cluster)
    wait_for_delivery(app, "hdfs", count)
    peak = max(peak, peak_memory_mib(app))
    stopwatch(f"delivering the backlog; peak memory {peak:.0f} MiB")
    sanitized = "libasan" in Path(f"/proc/{app.process.pid}/maps").read_text()
    app.stop()
    assert_each_once(store, cluster, count)
    assert peak < 64 or sanitized
