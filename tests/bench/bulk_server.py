"""A _bulk server on loopback that accepts everything, and only appends each body to a file."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FILTERED_ITEM = b'{"create":{"status":201}}'
FULL_ITEM = (
    b'{"create":{"_index":"logs","_id":"00000000000000000000","_version":1,"result":"created",'
    b'"_shards":{"total":1,"successful":1,"failed":0},"_seq_no":0,"_primary_term":1,"status":201}}'
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(b'{"version":{"number":"8.0.0"},"status":"green"}')

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # Like a real server, it leaves out what the client asks it to.
        filtered = "filter_path=" in self.path
        items = b",".join([FILTERED_ITEM if filtered else FULL_ITEM] * (body.count(b"\n") // 2))
        self.reply(b'{%s"errors":false,"items":[%s]}' % (b"" if filtered else b'"took":1,', items))
        with self.server.lock, open(self.server.output, "ab") as file:
            file.write(body)

    def log_message(self, *_):
        pass


class BulkServer(ThreadingHTTPServer):
    """Serves for as long as its `with` block runs."""

    def __init__(self, output):
        super().__init__(("127.0.0.1", 0), Handler)
        self.output, self.lock = output, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
