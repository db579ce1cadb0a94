"""Tail follows content through renames, truncation, compression and deletion."""

import gzip
import os
import shutil
import time

import pytest
from harness import wait_for
from tailing import (
    expect, frozen, messages, numbered, open_files, source_status, stopped, tail, text,
    wait_for_offset,
)

either_pattern = pytest.mark.parametrize("pattern", ["in/app.log", "in/app.log*"])
unwatched = pytest.mark.parametrize("away", [frozen, stopped])
BANNER = numbered("banner", 8)


def shift(app):
    """Makes room for a new app.log.1."""
    for number in range(8, 0, -1):
        for suffix in ("", ".gz"):
            if (old := app / f"in/app.log.{number}{suffix}").exists():
                old.rename(app / f"in/app.log.{number + 1}{suffix}")


def rename(app):
    shift(app)
    (app / "in/app.log").rename(app / "in/app.log.1")
    app.write("in/app.log", "")


def copy_and_truncate(app):
    shift(app)
    shutil.copyfile(app / "in/app.log", app / "in/app.log.1")
    os.truncate(app / "in/app.log", 0)


def compress(app, name="in/app.log.1"):
    app.write(name + ".gz", gzip.compress((app / name).read_bytes()))
    shutil.copystat(app / name, app / (name + ".gz"))
    (app / name).unlink()


def begin(app, lines, pattern="in/app.log"):
    tail(app, f'paths = "{pattern}"')
    app.write("in/app.log", text(lines))
    app.start()
    app.wait_for_lines("out", len(lines))


@either_pattern
def test_a_renamed_file_is_drained_and_not_read_again(app, pattern):
    begin(app, ["one"], pattern)
    rename(app)
    app.append("in/app.log", "new\n")
    app.wait_for_lines("out", 2)
    app.append("in/app.log.1", "late\n")
    expect(app, ["one", "new", "late"])


@either_pattern
@unwatched
@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
@pytest.mark.parametrize("compressed", [False, True])
def test_generations_that_were_missed_are_read_oldest_first(app, pattern, away, rotate, compressed):
    lines = BANNER + numbered("first", 30)
    begin(app, lines, pattern)
    with away(app):
        for generation in range(4):
            more = (BANNER if generation else []) + numbered(f"round{generation}", 100)
            lines += more
            app.append("in/app.log", text(more))
            if generation < 3:
                rotate(app)
                if compressed:
                    compress(app)
    expect(app, lines)
    assert source_status(app)["gaps"] == 0


def test_rotations_older_than_the_first_run_are_left_alone(app):
    app.write("in/app.log.1", "history\n")
    begin(app, ["one"])
    rename(app)
    compress(app, "in/app.log.2")
    app.append("in/app.log", "two\n")
    expect(app, ["one", "two"])


@pytest.mark.parametrize("name", ["app-2024-01-0{}.log", "app.log-2024010{}", "app.{}.log"])
def test_dated_rotations_are_found_after_a_stop(app, name):
    begin(app, ["one"])
    with stopped(app):
        for day in (1, 2):
            app.append("in/app.log", f"day {day}\n")
            os.utime(app / "in/app.log", (time.time() + day, time.time() + day))
            (app / "in/app.log").rename(app / "in" / name.format(day))
        app.write("in/app.log", "today\n")
    expect(app, ["one", "day 1", "day 2", "today"])


def test_an_archive_with_another_name_is_found_by_its_content(app):
    begin(app, numbered("a", 50))
    with stopped(app):
        app.append("in/app.log", "unread\n")
        (app / "in/app.log").rename(app / "in/app-2024-01-01-1.log")
        compress(app, "in/app-2024-01-01-1.log")
        app.write("in/app.log", "today\n")
    expect(app, numbered("a", 50) + ["unread", "today"])


def test_a_file_that_vanished_during_a_stop_is_reported_as_a_gap(app):
    begin(app, ["one"])
    with stopped(app):
        (app / "in/app.log").unlink()
        app.write("in/app.log", "two\n")
    expect(app, ["one", "two"])
    wait_for(lambda: source_status(app)["gaps"] == 1, "the gap")
    assert "after byte 4" in app.log()


@unwatched
@pytest.mark.parametrize("count", [10, 30, 90])
def test_a_file_overwritten_in_place_is_read_from_its_start(app, away, count):
    begin(app, BANNER + numbered("old", 30))
    with away(app):
        app.write("in/app.log", text(BANNER + numbered("new", count)))
    expect(app, BANNER + numbered("old", 30) + BANNER + numbered("new", count))


def test_an_overwritten_file_is_not_taken_for_its_own_copy(app):
    begin(app, BANNER + numbered("old", 30))
    with stopped(app):
        app.write("in/app.log", text(BANNER + ["short"]))
        rename(app)
    expect(app, BANNER + numbered("old", 30) + BANNER + ["short"])


@either_pattern
def test_a_copy_is_not_shipped_before_or_after_the_truncation(app, pattern):
    begin(app, numbered("a", 50), pattern)
    shutil.copyfile(app / "in/app.log", app / "in/app.log.1")
    app.append("in/app.log", "between\n")
    expect(app, numbered("a", 50) + ["between"])
    app.write("in/app.log", "after\n")
    expect(app, numbered("a", 50) + ["between", "after"])
    with stopped(app):
        compress(app)
    expect(app, numbered("a", 50) + ["between", "after"])


def test_a_half_line_is_completed_from_the_copy(app):
    begin(app, ["one"])
    app.append("in/app.log", "user=a")
    wait_for_offset(app, 10)
    with frozen(app):
        app.append("in/app.log", "bc\n")
        copy_and_truncate(app)
        app.append("in/app.log", "next\n")
    expect(app, ["one", "user=abc", "next"])


@either_pattern
def test_an_archive_seen_half_written_is_not_shipped_again(app, pattern):
    lines = numbered("a", 5000)
    begin(app, lines, pattern)
    rename(app)
    archive = gzip.compress(text(lines).encode())
    for part in (archive[:1], archive[1:20], archive[20:3000]):
        app.append("in/app.log.1.gz", part)
        expect(app, lines)
    app.append("in/app.log.1.gz", archive[3000:])
    (app / "in/app.log.1").unlink()
    wait_for(lambda: open_files(app) == [str(app / "in/app.log")], "the deleted file to close")
    expect(app, lines)


def test_an_archive_is_read_as_it_arrives_with_all_its_members(app):
    lines = numbered("a", 9000)
    archive = b"".join(gzip.compress(text(part).encode()) for part in (lines[:10], lines[10:]))
    tail(app, 'paths = "in/*"')
    app.write("in/old.gz", "")
    app.start()
    app.wait_for_checkpoint()
    app.append("in/old.gz", archive[:9000])
    app.wait_for_lines("out", 11)
    with stopped(app):
        app.append("in/old.gz", archive[9000:])
    expect(app, lines)


def test_archives_that_cannot_be_read_are_named_and_never_emitted(app):
    tail(app, 'paths = "in/*"')
    archive = gzip.compress(text(numbered("a", 100)).encode())
    app.write("in/a.log", "good\n")
    app.write("in/b.gz", archive[:10] + b"\xff" * 99)
    app.write("in/c.zst", b"\x28\xb5\x2f\xfd\nbinary\n")
    result = app.once(status=None)
    assert messages(app) == ["good"]
    assert "b.gz: the archive is damaged" in result.stderr
    assert "c.zst: it is a zstd archive" in result.stderr


def test_a_deleted_file_is_drained_and_then_closed(app):
    begin(app, ["one"])
    with open(app / "in/app.log", "a") as writer:
        (app / "in/app.log").unlink()
        wait_for(lambda: source_status(app)["deleted_bytes"] == 4, "the held bytes to show")
        writer.write("two\n")
    expect(app, ["one", "two"])
    wait_for(lambda: not open_files(app), "the file to close")
    assert source_status(app)["deleted_bytes"] == 0


def test_a_deleted_file_survives_a_reload_that_changes_the_source(app):
    begin(app, ["one"])
    with open(app / "in/app.log", "a") as writer:
        (app / "in/app.log").unlink()
        tail(app, 'paths = "in/app.log", fields = { version = 2 }')
        app.cli("reload")
        writer.write("two\n")
    expect(app, ["one", "two"])
    assert app.events("out")[1]["version"] == 2


def test_files_rotated_and_deleted_behind_a_stalled_output_are_all_read(app):
    app.pipeline("""source.tail { paths = "in/app.log" }:to(sink.stdout {
      format = format.text(), channel = { memory = "256KiB", disk = "256KiB" } })""")
    lines = []
    app.write("in/app.log", "")
    read_end, write_end = os.pipe()
    app.start(stdout=write_end)
    os.close(write_end)
    for generation in range(4):
        lines += (more := numbered(f"round{generation}", 100_000))
        wait_for(lambda: str(app / "in/app.log") in open_files(app), "the new file to be opened")
        app.append("in/app.log", text(more))
        (app / "in/app.log").unlink()
        app.write("in/app.log", "")
    wait_for(lambda: source_status(app)["deleted_bytes"] >= 3 * len(text(more)), "the held bytes")
    assert source_status(app)["lag"] >= 2 * len(text(more))
    with open(read_end) as output:
        assert [output.readline().rstrip("\n") for _ in lines] == lines
