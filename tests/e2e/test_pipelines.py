"""The applications in pipelines/, run on their sample input and read back from their files."""

import re
import shutil
from collections import Counter

import pytest
from harness import ROOT, read_avro
from searching import Cluster
from stores import Hdfs, records_of

NAMES = sorted(path.parent.name for path in ROOT.glob("pipelines/*/pipeline.lua"))


def install(app, name):
    ignore = shutil.ignore_patterns("out", ".runnel")
    shutil.copytree(ROOT / "pipelines" / name, app.folder, ignore=ignore, dirs_exist_ok=True)


def run(app, name):
    install(app, name)
    return app.once()


def folder_of(app, path):
    return str(path.parent.relative_to(app / "out"))


def test_customers_stores_each_record_under_its_customer_and_day(app):
    assert "unparsed 1" in run(app, "customers").stderr
    records = [(path, record) for path in app.published("out") for record in read_avro(path)]
    # A syslog line has no year, so its day depends on when the sample was checked out.
    folders = [re.sub(r"(syslog.*=)\d{4}", r"\1YEAR", folder_of(app, path)) for path, _ in records]
    assert Counter(folders) == {
        "java/customer=shop/dt=2024-03-05": 2,
        "java/customer=shop/dt=2024-03-06": 1,
        "java/customer=blog/dt=2024-03-05": 1,
        "apache/customer=shop/dt=2024-03-05": 2,
        "apache/customer=shop/dt=2024-03-06": 1,
        "apache/customer=shop/dt=Unknown": 1,
        "apache/customer=blog/dt=2024-03-05": 1,
        "syslog/customer=shop/dt=YEAR-03-05": 1,
        "syslog/customer=blog/dt=YEAR-03-05": 1,
        "syslog/customer=UNKNOWN/dt=YEAR-03-05": 1,
    }
    assert all(f"={record['headers']['customer']}/" in str(path) for path, record in records)
    written = Counter(line for _, record in records for line in record["original"].split("\n"))
    assert written == Counter(filter(None, app.lines("logs")))


def test_search_writes_logstash_documents_into_daily_indexes(app):
    run(app, "search")
    assert app.events("out/logstash-2024.03.05")[0] == {
        "@message": "disk full", "@timestamp": "2024-03-05T14:07:09.000Z", "@source": "shop",
        "@type": "log", "@source_host": "web1",
        "@fields": {"timestamp": "1709647629000", "source": "shop", "type": "log", "host": "web1",
                    "level": "WARN", "environment": "production"},
    }
    assert {path.name: len(app.events(path)) for path in (app / "out").iterdir()} == {
        "logstash-2024.03.05": 2, "logstash-2024.03.06": 1, "logstash-Unknown": 1,
    }


def test_app_events_files_each_line_unchanged_by_its_type_and_its_own_day(app):
    run(app, "app-events")
    start, event = app.lines("logs/start"), app.lines("logs/event")
    assert {folder_of(app, path): app.lines(path) for path in app.published("out")} == {
        "start/dt=2024-03-06": [start[0]],
        "start/dt=2024-03-05": [start[1]],
        "start/dt=Unknown": [start[2]],
        "event/dt=2024-03-05": [event[0]],
        "event/dt=Unknown": [event[1]],
    }


def as_windows_saves_it(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")


@pytest.mark.parametrize("from_windows", [False, True])
def test_traffic_totals_each_region_and_minute_and_alerts_on_congestion(app, from_windows):
    install(app, "traffic")
    for pattern in ("*.conf", "*.csv", "logs/*") if from_windows else ():
        for path in app.folder.glob(pattern):
            as_windows_saves_it(path)
    app.once()

    def totals(name):
        return sorted((e["@timestamp"][11:16], e["region"], e["requests"], e["bytes"])
                      for e in app.events(name))

    assert totals("out/minutes/dt=2024-03-05") == [
        ("14:07", "north", 2, 52_300), ("14:07", "south", 2, 1_600_000),
        ("14:08", "other", 1, 52_000), ("14:08", "south", 2, 650_000),
    ]
    assert totals("out/alerts.json") == [("14:07", "south", 2, 1_600_000)]
    (unparsed,) = app.events("out/unparsed")
    assert unparsed["message"] == "198.51.100.4 - - [05/Mar/2024:14:0"


def test_demux_orders_each_file_by_hour_host_and_time(app):
    run(app, "demux")
    assert {
        folder_of(app, path): [(e["host"], e["@timestamp"][11:23]) for e in app.events(path)]
        for path in app.published("out")
    } == {
        "shop/AppLog/20240305": [
            ("web1", "14:07:08.900"), ("web1", "14:07:09.250"), ("web2", "14:02:00.000"),
            ("web1", "15:00:01.000"), ("web2", "15:00:00.500"),
        ],
        "shop/SystemMetrics/20240305": [("web1", "14:07:00.000"), ("web1", "14:08:00.000")],
        "blog/Audit/20240305": [("web3", "18:30:45.900")],
    }
    assert app.events("out/shop/SystemMetrics")[1]["metrics"] == {
        "cpu.user": 48, "memory.used": 73.5,
    }


@pytest.mark.parametrize("name", NAMES)
def test_running_a_pipeline_again_adds_nothing(app, name):
    run(app, name)
    before = {path: path.read_bytes() for path in app.published("out")}
    app.once()
    assert before and {path: path.read_bytes() for path in app.published("out")} == before


def contents(files):
    """How many records or lines each folder has."""
    counts = Counter()
    for name, content in files:
        records = records_of(name, content) if name.endswith(".avro") else content.splitlines()
        counts[name.rpartition("/")[0]] += len(records)
    return counts


@pytest.mark.parametrize("name", NAMES)
def test_the_environment_sends_the_same_output_to_the_servers(app, name, hdfs, opensearch):
    store, cluster = Hdfs(hdfs), Cluster(opensearch.url)
    run(app, name)
    local = contents((str(path.relative_to(app / "out")), path.read_bytes())
                     for path in app.published("out"))
    for folder in ("out", ".runnel"):
        shutil.rmtree(app / folder)
    app.env.update(HDFS_URL=hdfs.url, HDFS_PATH=store.root, ELASTICSEARCH_URL=opensearch.url)
    app.once()

    remote = contents((file, store.read(file)) for file in store.names())
    if name == "search":
        cluster.name = "logstash-"
        remote.update(hit["_index"].replace("unknown", "Unknown") for hit in cluster.hits())
    elif name == "traffic":
        cluster.name = "traffic-alerts"
        remote[""] = cluster.count()
    assert local and remote == local and not (app / "out").exists()
