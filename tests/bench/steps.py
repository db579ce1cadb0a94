"""Times each step on its own, and looks for inputs on which its time outgrows their length."""

import json
import re
import resource
import shutil
import subprocess
import sys
from statistics import median

import hostile
from measure import RunFailed
from programs import RUNNEL
from report import table, verdict
from step_rows import CHECKED_EVENTS, ROWS
from step_samples import sample

STEP_MODULES = ("parse", "enrich", "transform", "layout")
PRELUDE = "".join(
    f'local {name} = require "runnel.{name}"\n' for name in ("source", "sink", *STEP_MODULES)
)
TARGET_PER_S = 1_000_000
PATIENCE_S = 60

# The two inputs of the growth check have as many bytes, so linear work costs the same on both, and
# quadratic work 16 times as much on the second.
SHORT, LONG, BYTES_OF_EACH = 16 << 10, 256 << 10, 256 << 10
GROWTH_LIMIT = 2  # well under 16, because both runs also pay for starting
NOISE_S = 0.03


def run(folder, row, steps, sink="sink.null()", statuses=(0,)):
    """Passes the folder's in.log through `steps`. Returns the CPU seconds, and the final counts."""
    for name, content in row.files.items():
        (folder / name).write_text(content)
    pipes = "".join(f":pipe({step})" for step in steps if step)
    (folder / "pipeline.lua").write_text(
        f'{PRELUDE}source.tail {{ paths = "in.log" }}{pipes}:to({sink})\n'
    )
    shutil.rmtree(folder / ".runnel", ignore_errors=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    try:
        result = subprocess.run(
            [RUNNEL, "run", "pipeline.lua", "--once"], cwd=folder, stdin=subprocess.DEVNULL,
            capture_output=True, text=True, errors="replace", timeout=PATIENCE_S, check=False,
        )
    except subprocess.TimeoutExpired:
        raise RunFailed(f"{row.label} has not finished after {PATIENCE_S} s") from None
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode not in statuses:
        raise RunFailed(f"{row.label} exited with {result.returncode}: {result.stderr[-2000:]}")
    summary = re.findall(r"info: (read .*)", result.stderr)[-1]
    counts = {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", summary)}
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, counts


def check_coverage(rows=ROWS):
    reference = subprocess.check_output([RUNNEL, "reference"], text=True)
    declared = re.findall(rf"^### ((?:{'|'.join(STEP_MODULES)})\.\w+)$", reference, re.M)
    missing = sorted(set(declared) - {row.name for row in rows})
    if missing or not declared:
        raise RunFailed(f"tests/bench/step_rows.py has no row for {', '.join(missing)}")


def write_input(folder, kind, events):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "in.log", "w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in sample(kind, events))


def check_that_it_acts(folder, row):
    """The row's test must hold with the step, and not without it."""
    write_input(folder, row.sample, CHECKED_EVENTS)
    for steps, expected in (([row.before, row.step], True), ([row.before], False)):
        (folder / "out.json").write_text("")
        run(folder, row, steps, 'sink.file { path = "out.json" }')
        with open(folder / "out.json", encoding="utf-8") as file:
            events = [json.loads(line) for line in file]
        acted = bool(events) and not any("_error" in e for e in events) and row.acted(events)
        if bool(acted) != expected:
            fault = "fails with" if expected else "holds without"
            raise RunFailed(f"{row.label}: its test {fault} the step, on events like {events[:2]}")


def cost_s(folder, row, runs):
    """What the step adds to the CPU time of the pipeline before it."""
    costs = []
    for _ in range(runs):
        without, plain = run(folder, row, [row.before])
        total, counts = run(folder, row, [row.before, row.step])
        if counts["read"] != plain["read"] or "unparsed" in counts:
            raise RunFailed(f"{row.label} did not read every event: {counts}")
        costs.append(total - without)
    return median(costs)


def growth(folder, row, makers):
    """The CPU seconds for short lines and for long ones."""
    feed = " ".join(f"e.{name} = e._raw" for name in row.reads)
    steps = [f"function(e) {feed} end" if feed else row.before, row.step]
    times = []
    for length in (SHORT, LONG):
        (folder / "in.log").write_bytes(b"".join(
            (make(length) + b"\n") * (BYTES_OF_EACH // length) for make in makers
        ))
        times.append(run(folder, row, steps, statuses=(0, 3))[0])
    return times


def superlinear_inputs(folder, row):
    """Tries all the hostile inputs together, and halves any group whose long lines cost more."""
    makers = hostile.makers(next(sample(row.sample, 1)).encode())

    def costs_more(names, factor):
        short, long = growth(folder, row, [makers[name] for name in names])
        return long > max(factor * short, short + NOISE_S)

    def search(names):
        if len(names) == 1:
            return names if all(costs_more(names, GROWTH_LIMIT) for _ in range(2)) else []
        middle = len(names) // 2
        return search(names[:middle]) + search(names[middle:]) if costs_more(names, 1) else []

    return search(list(makers))


def result_row(row, cost, events, superlinear):
    ns = cost / events * 1e9
    rate = f"{1e3 / ns:.1f}" if ns >= 10 else "over 100"
    target = "stateful" if row.stateful else verdict(ns * TARGET_PER_S <= 1e9)
    shown = "; ".join(superlinear[:3]) + ("; ..." if len(superlinear) > 3 else "")
    return [row.label, f"{max(ns, 0):.0f}", rate, target,
            f"SUPERLINEAR: {shown}" if superlinear else "linear"]


def measure_all(folder, events, runs, words=()):
    """The results as a table. With `words`, only for the rows whose label has one of them."""
    check_coverage()
    rows = [row for row in ROWS if not words or any(word in row.label for word in words)]
    if not rows:
        raise RunFailed(f"no step has {' or '.join(words)} in its name")
    results = {}
    print("steps:", end="", file=sys.stderr, flush=True)
    for kind in dict.fromkeys(row.sample for row in rows):
        write_input(folder / "timed", kind, events)
        for row in (row for row in rows if row.sample == kind):
            print(f" {row.label}", end="", file=sys.stderr, flush=True)
            check_that_it_acts(folder / "checked", row)
            cost = cost_s(folder / "timed", row, runs)
            superlinear = superlinear_inputs(folder / "checked", row)
            results[row.label] = result_row(row, cost, events, superlinear)
    print(file=sys.stderr)
    shutil.rmtree(folder)
    header = ["Step", "ns an event", "Millions a CPU-second", "Target of 1 million", "Growth"]
    return table(header, [results[row.label] for row in rows])
