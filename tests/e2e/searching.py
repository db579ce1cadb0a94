"""Reading back what sink.elasticsearch indexed."""

import json
import urllib.request
import uuid


class Cluster:
    """The server, and a prefix for the indexes of one test."""

    def __init__(self, url):
        self.url, self.name = url, "t" + uuid.uuid4().hex[:8]
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, method, path, body=None):
        request = urllib.request.Request(
            f"{self.url}/{path}", body and json.dumps(body).encode(),
            {"Content-Type": "application/json"}, method=method)
        with self.opener.open(request) as reply:
            return json.load(reply)

    def count(self):
        self.ask("POST", f"{self.name}*/_refresh")
        return self.ask("GET", f"{self.name}*/_count")["count"]

    def hits(self):
        self.count()
        page = self.ask("GET", f"{self.name}*/_search?scroll=1m&size=10000")
        while page["hits"]["hits"]:
            yield from page["hits"]["hits"]
            page = self.ask("POST", "_search/scroll",
                            {"scroll": "1m", "scroll_id": page["_scroll_id"]})

    def documents(self):
        return [hit["_source"] for hit in self.hits()]

    def messages(self):
        return sorted(document["message"] for document in self.documents())

    def sink(self, suffix="", options=""):
        return (f'sink.elasticsearch {{ url = "{self.url}", index = "{self.name}{suffix}", '
                f'{options} }}')
