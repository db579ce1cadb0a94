"""Listing, replaying and dropping dead letters."""

import pytest
from harness import wait_for

PIPELINE = """local s = source.tail { paths = "in.log" }:pipe(function(e) e.n = (e.n or 0) + 1 end)
  s:to(sink.file { name = "plain", path = "plain", format = format.text() })
  %s
  s:pipe(function(e)
    e.n = e.n + 10
    %s
  end):to(sink.file { name = "scripted", path = "scripted" })"""
BROKEN = PIPELINE % ("", 'if e._raw:find("bad") then error("cannot") end')
FIXED = PIPELINE % ("\n\n", "")


@pytest.fixture
def failed(app):
    app.write("in.log", "good\nbad \x1b[31m1\nbad 2\n")
    app.pipeline(BROKEN)
    app.once(status=3)
    return app


def test_a_letter_holds_the_steps_input_its_origin_and_the_reason(failed):
    letter = failed.dead_letters()[1]
    assert letter["reason"] == "pipeline.lua:6: cannot"
    assert (letter["raw"], letter["fields"]) == ("bad 2", {"n": 1})
    assert (letter["file"], letter["offset"]) == (str(failed / "in.log"), 16)
    assert "bad \\x1b[31m1" in failed.cli("dead-letters").stdout
    shown = failed.cli("dead-letters", "show", "2").stdout
    assert "bad 2" in shown and 'fields  {"n":1}' in shown and "31m" not in shown
    assert "no such dead letter" in failed.cli("dead-letters", "show", "9", status=1).stderr


@pytest.mark.parametrize("running", [True, False])
def test_a_replay_feeds_the_failed_branch_alone(failed, running):
    failed.pipeline(FIXED)
    if running:
        failed.start()
    assert "replayed 2, new dead letters 0" in failed.cli("dead-letters", "replay").stdout
    assert [e["n"] for e in failed.events("scripted")] == [11, 11, 11]
    assert len(failed.lines("plain")) == 3
    assert failed.dead_letters() == []


def test_an_event_that_fails_again_is_a_dead_letter_again(failed):
    failed.cli("dead-letters", "replay", "2", status=3)
    assert [(letter["id"], letter["raw"][:3]) for letter in failed.dead_letters()] == [
        (1, "bad"), (3, "bad")]


def test_a_letter_whose_step_is_gone_stays_until_it_is_given_a_place(failed):
    failed.pipeline('source.tail { paths = "in.log" }'
                    ':to(sink.file { name = "scripted", path = "scripted" })')
    assert "--at" in failed.cli("dead-letters", "replay", status=1).stderr
    assert len(failed.dead_letters()) == 2
    failed.cli("dead-letters", "replay", "--at", "sink scripted")
    assert len(failed.events("scripted")) == 3


def test_a_letter_does_not_guess_its_place_after_a_function_is_added(failed):
    failed.pipeline(FIXED.replace(":pipe(", ":pipe(function() end):pipe(", 1))
    assert "--at" in failed.cli("dead-letters", "replay", status=1).stderr
    failed.cli("dead-letters", "replay", "--at", "tail > function 3 of 3 > scripted")
    assert [e["n"] for e in failed.events("scripted")] == [11, 11, 11]


def test_a_replay_after_a_crash_neither_loses_nor_doubles_other_output(failed):
    failed.pipeline('require("runnel.engine").configure { checkpoint = "1h" } ' + FIXED)
    failed.append("in.log", "later\n")
    failed.start()
    failed.wait_for_lines("plain", 4)
    failed.kill()
    failed.cli("dead-letters", "replay")
    failed.once()
    assert [line[:3] for line in failed.lines("plain")] == ["goo", "bad", "bad", "lat"]


def test_dropping_needs_to_be_told_which(failed):
    failed.cli("dead-letters", "drop", status=2)
    assert failed.cli("dead-letters", "drop", "1-1").stdout == "dropped 1\n"
    assert [letter["id"] for letter in failed.dead_letters()] == [2]


def test_many_letters_replay_in_order(app):
    lines = [f"bad {n}" for n in range(25000)]
    app.write("in.log", "\n".join(lines) + "\n")
    app.pipeline(BROKEN)
    app.once(status=3)
    app.pipeline(FIXED)
    app.cli("dead-letters", "replay")
    assert [e["message"] for e in app.events("scripted")] == lines


def test_sources_pause_while_the_dead_letters_are_at_their_limit(app):
    app.write("in.log", "bad\n" * 100)
    app.pipeline('require("runnel.engine").configure { dead_letters = "1KiB" } ' + BROKEN)
    app.start()
    wait_for(lambda: "dead letters" in app.status().get("paused", ""))
    app.wait_for_checkpoint()
    app.append("in.log", "good\n")
    app.wait_for_checkpoint()
    assert app.status()["counts"]["read"] == 100
    app.cli("dead-letters", "drop", "--all")
    assert app.wait_for_lines("plain", 101)[-1] == "good"
