"""Reading back what the uploading sinks stored, and a gateway that puts faults in their way."""

import copy
import gzip
import http.client
import http.server
import io
import json
import subprocess
import threading
import urllib.parse
import uuid
import xml.etree.ElementTree

import avro.datafile
import avro.io
from harness import wait_for

QUICKLY = 'roll = { idle = "100ms" }'
S3_KEYS = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}


def request(method, url, body=None, headers=None):
    """Returns the status, headers and body. Follows no redirect."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()
    finally:
        connection.close()


def records_of(name, content):
    if name.endswith(".avro"):
        return list(avro.datafile.DataFileReader(io.BytesIO(content), avro.io.DatumReader()))
    if name.endswith(".gz"):
        content = gzip.decompress(content)
    elif name.endswith(".zst"):
        content = subprocess.check_output(["zstd", "-dc"], input=content)
    assert content.endswith(b"\n"), f"{name} is empty or cut short"
    return [json.loads(line) for line in content.splitlines()]


class Store:
    """A folder of its own on a server."""

    def __init__(self, server):
        self.server = server
        self.root = f"/tmp/{uuid.uuid4().hex}"

    def files(self):
        """The records of each file, by its path under the root. Fails on a leftover."""
        names = self.names()
        leftovers = [name for name in names if "/." in f"/{name}"]
        assert not leftovers, leftovers
        files = {name: records_of(name, self.read(name)) for name in names}
        assert all(files.values())
        return files

    def numbers(self):
        return sorted(record["n"] for records in self.files().values() for record in records)


class Hdfs(Store):
    def sink(self, options="", path="", url=None, user='user = "shop",'):
        urls = ", ".join(f'"{each}"' for each in url or [self.server.url])
        return f'sink.hdfs {{ url = {{ {urls} }}, path = "{self.root}{path}", {user} {options} }}'

    def call(self, method, name, op, **parameters):
        query = urllib.parse.urlencode({"op": op, "user.name": "hdfs", **parameters})
        path = urllib.parse.quote(f"{self.root}/{name}".rstrip("/"))
        status, headers, body = request(method, f"{self.server.url}{path}?{query}")
        if status == 307:
            status, _, body = request(method, headers["Location"])
        assert status in (200, 404), body
        return body if status == 200 else None

    def listing(self, folder=""):
        body = self.call("GET", folder, "LISTSTATUS")
        return json.loads(body)["FileStatuses"]["FileStatus"] if body else []

    def names(self, folder=""):
        return [
            name
            for entry in self.listing(folder)
            for name in (self.names(f"{folder}{entry['pathSuffix']}/")
                         if entry["type"] == "DIRECTORY" else [folder + entry["pathSuffix"]])
        ]

    def read(self, name):
        return self.call("GET", name, "OPEN")


class S3(Store):
    def sink(self, options="", path="", url=None):
        return (f'sink.s3 {{ url = "{url[0] if url else self.server.url}", bucket = "test", '
                f'path = "{self.root[1:]}{path}", {options} }}')

    def get(self, target):
        return subprocess.check_output([
            "curl", "-sSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3",
            "-u", ":".join(S3_KEYS.values()), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            f"{self.server.url}/test{target}",
        ])

    def names(self):
        prefix = f"{self.root[1:]}/"
        listing = xml.etree.ElementTree.fromstring(
            self.get(f"?list-type=2&max-keys=10000&prefix={urllib.parse.quote(prefix, safe='')}"))
        assert listing.findtext("{*}IsTruncated") == "false"
        return [key.text[len(prefix):] for key in listing.iterfind("{*}Contents/{*}Key")]

    def read(self, name):
        return self.get(urllib.parse.quote(f"{self.root}/{name}"))


def hadoop_error(exception, message):
    return 403, {}, json.dumps({"RemoteException": {"exception": exception, "message": message}})


class Call(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_call(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.route, _, query = self.path.partition("?")
        self.query = dict(urllib.parse.parse_qsl(query))
        self.op = self.query.get("op")
        self.server.calls.append(copy.copy(self))  # The handler serves a whole connection.
        answer = self.server.script(self)
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name in ("Location", "WWW-Authenticate", "ETag"):
            if name in headers:
                self.send_header(name, headers[name])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = handle_call

    def log_message(self, *_):
        pass

    def to_hdfs(self, server, **changes):
        """Passes the call on, with other parameters; None removes one."""
        query = {key: text for key, text in {**self.query, **changes}.items() if text is not None}
        path = self.route.partition("/webhdfs/v1")[2]
        return request(self.command, f"{server.url}{path}?{urllib.parse.urlencode(query)}")

    def to_s3(self, server):
        return request(self.command, server.url + self.path, self.body, dict(self.headers))


class Gateway(http.server.ThreadingHTTPServer):
    """Answers with script(call): a status, headers and a body, or None to hang up."""

    def __init__(self, script, tls=None):
        super().__init__(("127.0.0.1", 0), Call)
        self.script, self.calls = script, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that was killed is no news."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def feed(app, first, last, **fields):
    app.append("in.log", "".join(json.dumps({"n": n, **fields}) + "\n" for n in range(first, last)))


def send(app, *sinks, steps=""):
    app.env.update(S3_KEYS)
    app.pipeline('require("runnel.engine").configure { checkpoint = "100ms" } '
                 f'local events = source.tail {{ paths = "in.log" }}:pipe(parse.json()){steps} '
                 + " ".join(f"events:to({sink})" for sink in sinks))


def stored_counts(app):
    """The counts of an agent that is not running."""
    return json.loads(app.cli("status", "--json", status=None).stdout)["counts"]


def wait_for_error(app, text):
    wait_for(lambda: text in sink_status(app).get("error", ""), f"the error {text}")


def wait_for_delivery(app, count):
    wait_for(lambda: sink_status(app)["delivered"] == count, f"{count} events to be delivered")


def sink_status(app):
    return app.status()["sinks"][0]


def outbox(app):
    return list((app / ".runnel").glob("**/outbox/*/*"))
