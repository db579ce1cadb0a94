"""Fixtures for the real servers of tests/services: hdfs, opensearch and s3."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT

FIRST_PORT = int(os.environ.get("RUNNEL_SERVER_PORT", 22100))
PORTS = {"hdfs": FIRST_PORT, "opensearch": FIRST_PORT + 10, "s3": FIRST_PORT + 20}


class Server:
    def __init__(self, name):
        self.name = name
        self.port = PORTS[name]
        self.url = None
        self.running = False

    def services(self, verb, keep):
        result = subprocess.run(
            [ROOT / "tests" / "services", verb, self.name, str(self.port)],
            env={**os.environ, "KEEP": "1" if keep else ""},
            capture_output=True, text=True, check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start(self):
        """Returns once the server takes writes. After kill() it has the data that it had."""
        self.url = self.services("start", keep=self.url is not None)
        self.running = True

    def kill(self):
        self.services("stop", keep=True)
        self.running = False


def serve(name):
    if shutil.which("micromamba") is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the {name} test server is installed with micromamba, which is not on PATH")
    server = Server(name)
    server.start()
    yield server
    server.services("stop", keep=False)


@pytest.fixture(scope="session")
def hdfs():
    yield from serve("hdfs")


@pytest.fixture(scope="session")
def opensearch():
    yield from serve("opensearch")


@pytest.fixture(scope="session")
def s3():
    yield from serve("s3")


def servers_of(test):
    return [name for name in PORTS if name in test.fixturenames]


@pytest.fixture(autouse=True)
def running_servers(request):
    """Starts again the servers that an earlier test left dead."""
    for server in map(request.getfixturevalue, servers_of(request)):
        if not server.running:
            server.start()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Gives one xdist worker every test that needs a server, and starts it on them at once."""
    items.sort(key=lambda test: not servers_of(test))
    for test in filter(servers_of, items):
        test.add_marker(pytest.mark.xdist_group("servers"))
