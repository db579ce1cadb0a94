"""sink.hdfs against a second, secured HDFS and an MIT KDC. RUNNEL_KERBEROS turns these on, and they
need Debian's krb5-kdc, krb5-admin-server and krb5-user."""

import json
import os
import subprocess
import urllib.parse

import pytest
from harness import wait_for
from servers import FIRST_PORT, Server
from stores import QUICKLY, Hdfs, feed, send, wait_for_delivery, wait_for_error

pytestmark = [
    pytest.mark.skipif("RUNNEL_KERBEROS" not in os.environ, reason="set RUNNEL_KERBEROS"),
    pytest.mark.xdist_group("servers"),
]
HDFS_PORT, KDC_PORT = FIRST_PORT + 5, FIRST_PORT + 15
KERBEROS = "auth = { kerberos = true },"

KRB5_CONF = """
[libdefaults]
  default_realm = RUNNEL.TEST
  dns_canonicalize_hostname = false
  dns_lookup_kdc = false
  dns_lookup_realm = false
  udp_preference_limit = 1
[realms]
  RUNNEL.TEST = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
"""


def run(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout


def hadoop_settings(folder):
    settings = {
        "hadoop.security.authentication": "kerberos",
        "dfs.block.access.token.enable": "true",
        "ignore.secure.ports.for.testing": "true",
        "dfs.web.authentication.kerberos.principal": "HTTP/127.0.0.1@RUNNEL.TEST",
        "dfs.web.authentication.kerberos.keytab": folder / "servers.keytab",
    }
    for node in ("namenode", "datanode"):
        settings[f"dfs.{node}.kerberos.principal"] = "hdfs/localhost@RUNNEL.TEST"
        settings[f"dfs.{node}.keytab.file"] = folder / "servers.keytab"
    return " ".join(f"{name}={value}" for name, value in settings.items())


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    """The folder of the keytabs. This process and its children have the superuser's ticket."""
    folder = tmp_path_factory.mktemp("realm")
    (folder / "krb5.conf").write_text(KRB5_CONF.format(port=KDC_PORT, folder=folder))
    (folder / ".curlrc").write_text('negotiate\nuser = ":"\n')
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "KRB5_CONFIG": folder / "krb5.conf",
            "KRB5_KDC_PROFILE": folder / "krb5.conf",
            "KRB5CCNAME": folder / "tickets",
            "CURL_HOME": folder,
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={folder}/krb5.conf",
            "SERVICES_OPTS": hadoop_settings(folder),
            "PATH": os.environ["PATH"] + ":/usr/sbin",
        }.items():
            patch.setenv(name, str(value))
        run("kdb5_util", "create", "-s", "-P", "master")
        for principal in ("hdfs/localhost", "HTTP/127.0.0.1", "shop"):
            keytab = folder / ("shop.keytab" if principal == "shop" else "servers.keytab")
            run("kadmin.local", "addprinc", "-randkey", principal)
            run("kadmin.local", "ktadd", "-k", keytab, principal)
        with subprocess.Popen(["krb5kdc", "-n"]) as kdc:
            try:
                login = ["kinit", "-kt", folder / "servers.keytab", "hdfs/localhost"]
                wait_for(lambda: subprocess.run(login, check=False).returncode == 0, "the KDC")
                yield folder
            finally:
                kdc.kill()


class SecuredHdfs(Hdfs):
    def call(self, method, name, op, **parameters):
        query = urllib.parse.urlencode({"op": op, **parameters})
        return run("curl", "-sSfL", "--noproxy", "*", "-X", method,
                   f"{self.server.url}{self.root}/{name}?{query}")


@pytest.fixture(scope="module")
def secured(realm):
    server = Server("hdfs")
    server.port = HDFS_PORT
    server.start()
    yield server
    server.services("stop", keep=False)


@pytest.fixture
def store(secured, app):
    app.env.update(os.environ, KRB5CCNAME=str(app / "tickets"))
    feed(app, 0, 100)
    return SecuredHdfs(secured)


def assert_written_by(store, owner):
    assert store.numbers() == list(range(100))
    assert [entry["owner"] for entry in store.listing()] == [owner]


def test_a_keytab_is_enough_to_log_in(app, realm, store):
    app.env["KRB5_CLIENT_KTNAME"] = str(realm / "shop.keytab")
    send(app, store.sink(user=KERBEROS))
    app.once()
    assert_written_by(store, "shop")


def test_events_wait_for_a_ticket(app, realm, store):
    send(app, store.sink(QUICKLY, user=KERBEROS))
    app.start()
    wait_for_error(app, "Kerberos ticket")
    run("kinit", "-c", app / "tickets", "-kt", realm / "shop.keytab", "shop")
    wait_for_delivery(app, 100)
    assert_written_by(store, "shop")


def test_a_cancelled_delegation_token_can_be_replaced(app, store):
    def new_token():
        reply = store.call("GET", "", "GETDELEGATIONTOKEN", renewer="hdfs")
        return json.loads(reply)["Token"]["urlString"]

    cancelled, fresh = new_token(), new_token()
    store.call("PUT", "", "CANCELDELEGATIONTOKEN", token=cancelled)
    app.write("token", cancelled)
    send(app, store.sink(QUICKLY, user='token_file = "token",'))
    app.start()
    wait_for_error(app, "InvalidToken")
    app.write("token", fresh)
    wait_for_delivery(app, 100)
    assert_written_by(store, "hdfs")
    assert cancelled not in app.log() and fresh not in app.log()
