"""sink.directory with `sort`."""

import gzip
import json
import random
import subprocess
import time

import pytest
from harness import RUNNEL, read_avro, wait_for
from numbered import Writer, numbered


def shuffled(count):
    dice = random.Random(count)
    return [
        {"host": f"web{dice.randrange(12)}", "at": 1709647200000 + dice.randrange(500), "n": n}
        for n in range(count)
    ]


def prepare(app, events, options):
    app.write("in.log", "".join(json.dumps(event) + "\n" for event in events))
    app.pipeline(f"""
      source.tail {{ paths = "in.log" }}:pipe(parse.json()):pipe(parse.time {{ field = "at" }})
        :to(sink.directory {{ path = "out", {options} }})
    """)


def numbers_in(path):
    if path.suffix == ".avro":
        return [record["n"] for record in read_avro(path)]
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.decompress(content)
    elif path.suffix == ".zst":
        content = subprocess.check_output(["zstd", "-dc", path])
    return [json.loads(line)["n"] for line in content.splitlines()]


def assert_all_there_and_sorted(app, events):
    files = [numbers_in(path) for path in app.published("out")]
    assert sorted(n for numbers in files for n in numbers) == list(range(len(events)))
    for numbers in files:
        assert numbers == sorted(numbers, key=lambda n: (events[n]["host"], events[n]["at"], n))
    assert not list((app / "out").glob(".*"))


BY_HOST = 'sort = { "host", "_time" }, '


@pytest.mark.parametrize(
    "options, ending",
    [
        ("format = format.text()", ".log"),
        ("format = format.json()", ".json"),
        ('compression = "gzip"', ".json.gz"),
        ('format = format.text(), compression = "zstd"', ".log.zst"),
        *((f'format = format.avro {{ codec = "{codec}" }}', ".avro")
          for codec in ("null", "deflate", "snappy", "zstandard")),
    ],
)
def test_each_file_is_in_stable_order_in_every_format(app, options, ending):
    events = shuffled(20_000)
    prepare(app, events, BY_HOST + "roll = { events = 15000 }, " + options)
    app.once()
    assert [path.name.endswith(ending) for path in app.published("out")] == [True, True]
    assert_all_there_and_sorted(app, events)


def test_values_of_every_kind_have_their_place(app):
    values = [
        None, False, True, -1e300, -2**63, -2**63 + 1, -2, -0.5, 0, 1.5, 2, 10, 2**53, 2**53 + 1,
        2**63 - 2, 2**63 - 1, 1e300, "", "10", "2", "a", "a\0", "a\0b", "a\1", "ab", "é", [1],
    ]
    events = [{"v": value, "at": 10**9 - n, "n": n} for n, value in enumerate(values)]
    prepare(app, events[::-1], 'sort = { "v", "_time" }')
    app.once()
    assert [event["n"] for event in app.events("out")] == list(range(len(values)))


def test_a_sorted_file_needs_a_limit_on_its_size(app):
    prepare(app, [], BY_HOST + "roll = { size = 0 }")
    assert "roll.size" in app.cli("check", "pipeline.lua", status=2).stderr


def test_a_file_left_by_a_kill_is_sorted_even_if_the_sink_has_changed(app):
    events = shuffled(3000)
    prepare(app, events, BY_HOST + "format = format.avro()")
    app.start()
    wait_for(lambda: list(app.folder.glob("out/.*.unsorted")), "the unsorted file")
    app.wait_for_checkpoint()
    app.kill()
    app.pipeline('source.tail { paths = "in.log" }:to(sink.directory { path = "out" })')
    app.once()
    assert [path.suffix for path in app.published("out")] == [".avro"]
    assert_all_there_and_sorted(app, events)


@pytest.mark.parametrize(
    "calls, suffix",
    [
        ("write", ".sorting"),
        ("rename,renameat,renameat2", ".sorting"),
        ("unlink,unlinkat", ".unsorted"),
        ("rename,renameat,renameat2", ".sorted"),
    ],
)
def test_a_kill_at_any_step_of_publishing_loses_and_doubles_nothing(app, calls, suffix):
    events = shuffled(3000)
    prepare(app, events, BY_HOST + "format = format.avro()")
    app.start()
    (spool,) = wait_for(lambda: list(app.folder.glob("out/.*.unsorted")), "the unsorted file")
    app.wait_for_checkpoint()
    app.kill()

    subprocess.run(
        ["strace", "-f", "-o", "/dev/null", "-P", spool.with_suffix(suffix),
         "-e", f"inject={calls}:signal=KILL", RUNNEL, "run", "pipeline.lua", "--once"],
        cwd=app.folder, env=app.env, capture_output=True, check=False,
    )
    assert spool.with_suffix(suffix).exists() and not app.published("out")
    app.once()
    assert_all_there_and_sorted(app, events)


def test_kills_while_files_fill_and_roll_lose_and_double_nothing(app):
    app.pipeline("""
      require("runnel.engine").configure { checkpoint = "50ms" }
      source.tail { paths = "in.log" }
        :pipe(function(e) e.falling = -tonumber(e._raw:sub(1, 9)) end)
        :to(sink.directory {
          path = "out", sort = "falling", format = format.text(), roll = { size = "256KiB" },
        })
    """)
    with Writer(app.write("in.log", "")) as writer:
        for _ in range(12):
            app.start(wait=False)
            time.sleep(random.uniform(0, 0.4))
            app.kill()
    app.once()
    files = [app.lines(path) for path in app.published("out")]
    assert sorted(line for lines in files for line in lines) == numbered(0, writer.count)
    assert all(lines == sorted(lines, reverse=True) for lines in files)
    assert not list((app / "out").glob(".*"))
