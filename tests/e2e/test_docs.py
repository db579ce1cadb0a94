"""The manual's examples work, and its reference is up to date."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, RUNNEL

TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("pipelines/*.md")]
FENCE = re.compile(r"^ *```(\w*)(?: file=(\S+))?\n(.*?)^ *```$", re.M | re.S)

# What a fragment may take for granted.
MODULES = """
    source sink parse enrich transform layout format step event json log re state time
""".split()
SURROUNDINGS = (
    "".join(f'local {name} = require "runnel.{name}"; ' for name in MODULES)
    + 'local app = source.stdin { name = "surroundings" }; '
)
RULE_FILES = {
    "intake.token": "secret\n",
    "search-ca.pem": "-----BEGIN CERTIFICATE-----\n",
    "customers.conf": "shop: web1\n",
    "regions.csv": "range,region\n10.0.0.0/8,office\n",
}


def lua_examples():
    for page in PAGES:
        text = page.read_text()
        for block in FENCE.finditer(text):
            if block[1] == "lua" and page != TUTORIAL:
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block[3], id=f"{page.relative_to(ROOT)}:{line}")


def as_statements(fragment):
    """Completes a fragment that is only a source's option, or only the end of a stream."""
    fragment = re.sub(
        r"^multiline = .*",
        lambda option: f'source.stdin {{ name = "at{option.start()}", {option[0]}\n}}',
        fragment, flags=re.M,
    )
    return "app" + fragment if fragment.lstrip().startswith(":") else fragment


@pytest.mark.parametrize("example", lua_examples())
def test_a_lua_example_loads(app, example):
    for name, content in RULE_FILES.items():
        app.write(name, content)
    app.env.update(dict.fromkeys(re.findall(r'env = "(\w+)"', example), "secret"))
    if "describe(" in example:
        app.write("example_spec.lua", example)
        assert " 0 failures / 0 errors" in app.cli("test").stdout
    elif '"runnel.source"' in example and '"runnel.sink"' in example:
        app.write("pipeline.lua", example)
        app.cli("check", "pipeline.lua")
    else:  # Its streams may lead nowhere, so it is enough that it runs to its end.
        app.write("pipeline.lua", f"{SURROUNDINGS} (function() {as_statements(example)}\n"
                                  'end)() print("ran to " .. "its end")')
        assert "ran to its end" in app.cli("check", "pipeline.lua", status=None).stderr


def test_the_tutorial_gives_the_output_that_it_shows(app):
    app.env["PATH"] = f"{Path(RUNNEL).parent}{os.pathsep}{app.env['PATH']}"
    commands = 0
    for language, name, text in FENCE.findall(TUTORIAL.read_text()):
        if name:
            app.write(name, text)
            continue
        assert language == "console"
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
            output = subprocess.run(
                command, shell=True, cwd=app.folder, env=app.env, text=True, check=False,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            )
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert output.returncode == 0 and re.fullmatch(pattern, output.stdout, re.S), (
                f"$ {command}\n{output.stdout}")
            commands += 1
    assert commands == TUTORIAL.read_text().count("\n$ ")


def test_the_reference_matches_the_declarations(app):
    saved = (ROOT / "docs" / "reference.md").read_text()
    assert app.cli("reference").stdout == saved, "docs/reference.md is stale; run ./dev format"


def test_the_reference_explains_every_option(app):
    rows = [line for line in app.cli("reference").stdout.splitlines() if line.startswith("| `")]
    assert len(rows) > 100
    assert [row for row in rows if row.endswith("|  |")] == []
