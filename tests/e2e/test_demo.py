import shutil
from collections import Counter
from datetime import datetime, timezone

import answers
import pytest
from harness import ROOT, read_avro

CUSTOMERS = {"web1": "shop", "web2": "shop", "web3": "blog"}


@pytest.fixture
def demo(app):
    ignore = shutil.ignore_patterns("out", ".runnel")
    shutil.copytree(ROOT / "pipelines" / "demo", app.folder, ignore=ignore, dirs_exist_ok=True)
    app.once()
    return app


@pytest.mark.parametrize(
    "name, job, fields",
    [
        ("access", answers.Apache(), answers.Apache.NAMES),
        ("app", answers.Java(), ["level", "thread", "logger", "message"]),
    ],
)
def test_the_demo_stores_each_event_under_its_customer_and_day(demo, name, job, fields):
    expected = Counter()
    for host, customer in CUSTOMERS.items():
        for ms, *values in job.expected(demo / f"logs/{host}/{name}.log"):
            time = datetime.fromtimestamp(ms / 1000, timezone.utc)
            expected[f"customer={customer}/dt={time:%Y-%m-%d}", time, host, customer, *values] += 1

    found = Counter(
        (
            str(path.parent.relative_to(demo / "out" / name)),
            *map(record.get, ["timestamp", "host", "customer", *fields]),
        )
        for path in demo.published(f"out/{name}")
        for record in read_avro(path)
    )
    assert found == expected
    assert len({partition for partition, *_ in found}) == 6


def test_running_the_demo_again_adds_nothing(demo):
    before = {path: path.read_bytes() for path in demo.published("out")}
    demo.once()
    assert before and {path: path.read_bytes() for path in demo.published("out")} == before
