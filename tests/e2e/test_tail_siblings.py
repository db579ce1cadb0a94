"""Tail tells the rotations of a log from the files that only look like them."""

import gzip
import lzma
import os
import shutil
import time

import pytest
from harness import wait_for
from tailing import expect, frozen, messages, numbered, source_status, stopped, tail, text

LOG = numbered("log", 50)


def first_run(app, lines, options='paths = "in/app.log"'):
    tail(app, options)
    app.write("in/app.log", text(lines))
    app.once()


def pack(app, name, into, compress=gzip.compress):
    """As a logging library does it, so the archive has a time of its own."""
    time.sleep(0.02)  # the clock of file times is coarse
    app.write(into, compress((app / name).read_bytes()))
    (app / name).unlink()


def rotate(app, name="in/app.log", suffix=".1"):
    (app / name).rename(app / (name + suffix))
    app.write(name, "")


@pytest.mark.parametrize("history", [[], ["history"]])
def test_copies_stamped_before_the_extension_are_not_shipped_again(app, history):
    tail(app, 'paths = "in/*.log"')
    if history:
        app.write("in/app.1.log", text(history))
    app.write("in/app.log", text(LOG))
    app.start()
    lines = history + LOG
    for generation in range(3):
        app.wait_for_lines("out", len(lines))
        for number in range(4, 0, -1):
            if (old := app / f"in/app.{number}.log").exists():
                old.rename(app / f"in/app.{number + 1}.log")
        app.write("in/app.1.log", "")
        app.wait_for_checkpoint()
        shutil.copyfile(app / "in/app.log", app / "in/app.1.log")
        expect(app, lines, ordered=False)
        lines += (more := numbered(f"round{generation}", 50))
        app.write("in/app.log", text(more))
    expect(app, lines, ordered=False)


def test_numbered_logs_that_run_side_by_side_each_keep_their_own_rotations(app):
    app.write("in/app-2.log", text(LOG))
    first_run(app, LOG, 'paths = "in/*.log"')
    app.append("in/app-2.log", "unread\n")
    shutil.copyfile(app / "in/app-2.log", app / "in/app-2.log.1")
    app.write("in/app-2.log", "next\n")
    app.once()
    assert messages(app) == LOG + LOG + ["unread", "next"]


@pytest.mark.parametrize("name", ["app.log-8443", "app.log.bak", "app-2.log", "app.log.2.gz"])
def test_a_sibling_is_named_but_not_read_while_the_log_has_not_rotated(app, name):
    first_run(app, LOG)
    app.write(f"in/{name}", gzip.compress(b"other\n") if name.endswith("gz") else "other\n")
    app.append("in/app.log", "more\n")
    assert f"skipping {app / 'in' / name}: no pattern matches it" in app.once().stderr
    rotate(app)
    app.once()
    assert messages(app) == LOG + ["more"]


def test_a_sibling_of_an_untouched_empty_log_is_not_read(app):
    first_run(app, [])
    app.write("in/app.log.2", "other\n")
    app.once()
    assert messages(app) == []


def test_an_older_sibling_is_not_read_when_it_grows_while_the_log_rotates(app):
    app.write("in/app.log.7", "other\n")
    first_run(app, LOG)
    app.append("in/app.log.7", "other\n")
    rotate(app)
    assert "it was there before" in app.once().stderr
    assert messages(app) == LOG


def test_a_sibling_that_rotates_together_with_the_log_is_not_read(app):
    app.write("in/app.log-8443", "other\n")
    first_run(app, LOG)
    app.append("in/app.log-8443", "other\n")
    for name in ("in/app.log", "in/app.log-8443"):
        rotate(app, name)
        app.append(name, name + "\n")
    pack(app, "in/app.log-8443.1", "in/app.log-8443.1.gz")
    app.once()
    assert messages(app) == LOG + ["in/app.log"]


def test_the_log_of_another_source_is_never_taken_for_a_rotation(app):
    app.pipeline("""local out = sink.file { path = "out" }
      source.tail { name = "a", paths = "in/app.log", fields = { from = "a" } }:to(out)
      source.tail { name = "b", paths = "in/app.log.2", fields = { from = "b" } }:to(out)""")
    app.write("in/app.log", "one\n")
    app.once()
    app.write("in/app.log.2", "two\n")
    rotate(app)
    app.once()
    assert [(e["from"], e["message"]) for e in app.events("out")] == [("a", "one"), ("b", "two")]


def test_a_presumed_rotation_that_keeps_growing_is_given_up(app):
    first_run(app, ["one"])
    app.write("in/app.log.2", "presumed\n")
    rotate(app)
    app.start()
    app.wait_for_lines("out", 2)
    with frozen(app):
        app.append("in/app.log.2", "live\n")
        os.utime(app / "in/app.log.2", (time.time() + 60,) * 2)
    wait_for(lambda: "keeps growing" in app.log(), "the warning")
    with stopped(app):
        app.append("in/app.log.2", "later\n")
    app.wait_for_checkpoint()
    assert messages(app)[:2] == ["one", "presumed"] and "later" not in messages(app)


def test_a_matched_sibling_has_the_fields_of_its_own_group(app):
    app.write("in/db", "one\n")
    app.write("in/db-2", "two\n")
    tail(app, """paths = { { paths = "in/db-*", fields = { n = 2 } },
                           { paths = "in/*", fields = { n = 1 } } }""")
    app.once()
    assert {event["message"]: event["n"] for event in app.events("out")} == {"one": 1, "two": 2}


@pytest.mark.parametrize("paths, read", [('{ "in/*", "in/db-2" }', True), ('"in/*"', False)])
def test_a_copy_is_read_if_its_path_is_spelled_out_and_is_otherwise_named(app, paths, read):
    tail(app, f"paths = {paths}")
    app.write("in/db", text(LOG + ["more"]))
    app.write("in/db-2", text(LOG))
    assert (f"skipping {app / 'in/db-2'}: it is a copy" in app.once().stderr) != read
    assert len(messages(app)) == len(LOG) * (1 + read) + 1


def test_a_new_file_with_the_lines_of_a_deleted_one_is_read_whole(app):
    first_run(app, LOG, 'paths = "in/*.log"')
    (app / "in/app.log").unlink()
    app.write("in/other.log", text(LOG + ["done"]))
    app.once()
    assert messages(app) == LOG + LOG + ["done"]


@pytest.mark.parametrize("lines", [LOG, LOG[:2]])
def test_a_file_moved_by_copying_is_known_by_its_time_and_the_log_says_so(app, lines):
    first_run(app, lines, 'paths = "in/*.log"')
    shutil.copy2(app / "in/app.log", app / "in/other.log")
    (app / "in/app.log").unlink()
    assert f"reading goes on at byte {len(text(lines))}" in app.once().stderr
    assert messages(app) == lines


@pytest.mark.parametrize("pattern", ["in/app.log", "in/*"])
@pytest.mark.parametrize("count", [0, 3, 50])
def test_dated_archives_made_during_a_stop_are_read_however_small_the_log(app, count, pattern):
    lines = LOG[:count]
    first_run(app, lines, f'paths = "{pattern}"')
    for day in (1, 2, 3):
        lines += (more := numbered(f"day{day}", 50))
        app.append("in/app.log", text(more))
        pack(app, "in/app.log", f"in/app-2024-01-0{day}-1.log.gz")
    app.write("in/app.log", "")
    app.once()
    arrange = sorted if "*" in pattern else list
    assert arrange(messages(app)) == arrange(lines)


def test_a_log_that_is_empty_before_and_after_copytruncate_loses_nothing(app):
    first_run(app, [])
    app.write("in/app.log", text(LOG))
    shutil.copyfile(app / "in/app.log", app / "in/app.1.log")
    app.write("in/app.log", "")
    app.once()
    assert messages(app) == LOG


def test_a_missed_rotation_in_a_closed_archive_is_reported_once_as_a_gap(app):
    first_run(app, LOG)
    rotate(app, suffix=".2")
    app.write("in/app.log", "missed\n")
    pack(app, "in/app.log", "in/app.log.1.xz", lzma.compress)
    app.write("in/app.log", "today\n")
    app.start()
    expect(app, LOG + ["today"])
    assert source_status(app)["gaps"] == 1
    with stopped(app):
        rotate(app, suffix=".0")
    app.wait_for_checkpoint()
    assert app.log().count(f"possible gap: {app / 'in/app.log.1.xz'}") == 1


def test_a_closed_archive_of_a_rotation_that_was_read_is_no_gap(app):
    first_run(app, LOG)
    app.start()
    rotate(app)
    app.wait_for_checkpoint()
    pack(app, "in/app.log.1", "in/app.log.1.xz", lzma.compress)
    app.wait_for_checkpoint()
    rotate(app, suffix=".0")
    expect(app, LOG)
    assert source_status(app)["gaps"] == 0 and "gap" not in app.log()


@pytest.mark.parametrize("archive", ["app-2024.log.gz", "app.log.1.gz", "app.log.gz"])
def test_a_small_log_archived_during_a_stop_is_not_shipped_again(app, archive):
    first_run(app, ["one"], 'paths = "in/*"')
    pack(app, "in/app.log", f"in/{archive}")
    app.write("in/app.log", "two\n")
    app.once()
    assert messages(app) == ["one", "two"]


def test_a_small_log_goes_on_when_a_longer_version_is_renamed_onto_it(app):
    first_run(app, LOG[:1])
    app.start()
    for count in (2, 3):
        app.wait_for_checkpoint()
        app.write("in/.part", text(LOG[:count])).rename(app / "in/app.log")
        app.wait_for_lines("out", count)
    expect(app, LOG[:3])


def test_a_small_log_that_is_deleted_and_written_again_is_read_again(app):
    first_run(app, ["started"])
    app.start()
    with frozen(app):
        (app / "in/app.log").unlink()
        app.write("in/app.log", "started\nagain\n")
    expect(app, ["started", "started", "again"])
