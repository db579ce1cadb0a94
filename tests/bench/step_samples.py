"""Typical lines for the steps' benchmark."""

import json
from functools import cache
from itertools import cycle, islice

from generate import HOSTS, LEVELS, START_MS, Workloads, format_second

DISTINCT_LINES = 20_000


class Samples(Workloads):
    """Adds the kinds that only one step or a few read. None has more than one line."""

    def iso(self, ms):
        return f"{format_second('%Y-%m-%dT%H:%M:%S', ms // 1000)}.{ms % 1000:03d}"

    def log4j(self, ms):
        return self.java(ms).partition("\n")[0]

    def extended(self, ms):
        return (f'{self.apache(ms).strip()} shop.example "www.shop.example" 0 {self.below(90_000)} '
                f'+ "text/html" "-" {self.below(900)} {self.below(90_000)}')

    def apache_error(self, ms):
        when = format_second(f"%a %b %d %H:%M:%S.{ms % 1000:03d}000 %Y", ms // 1000)
        return (f"[{when}] [core:error] [pid {self.below(32_000)}:tid 1402] "
                f"[client {self.pick(self.addresses)}:51234] AH00128: {self._message()}")

    def glassfish(self, ms):
        return (f"[#|{self.iso(ms)}+0000|{self.pick(LEVELS)}|glassfish3.1.2|"
                f"{self.pick(self.classes)}|_ThreadID=7;_ThreadName={self.pick(self.threads)};|"
                f"{self._message()}|#]")

    def fields(self, ms):
        return {
            "time": self.iso(ms) + "Z", "level": self.pick(LEVELS), "host": self.pick(HOSTS),
            "client": self.pick(self.addresses), "bytes": self.below(100_000),
            "email": f"user{self.below(5000)}@example.com", "message": self.pick(self.phrases),
        }

    def flat(self, ms):
        return json.dumps(self.fields(ms), ensure_ascii=False, separators=(",", ":"))

    def logfmt(self, ms):
        return " ".join(f'{key}="{value}"' if key == "message" else f"{key}={value}"
                        for key, value in self.fields(ms).items())

    def quoted(self, ms):
        return '{time},{level},{host},{client},{bytes},{email},"{message}, done"'.format(
            **self.fields(ms))

    def cri(self, ms):
        return f"{self.iso(ms)}000000Z stdout F {self._message()}"

    def docker(self, ms):
        line = {"log": self._message() + "\n", "stream": "stdout", "time": self.iso(ms) + "000000Z"}
        return json.dumps(line, ensure_ascii=False, separators=(",", ":"))


@cache
def pool(kind):
    make = getattr(Samples(seed=1), kind)
    return [make(START_MS + 7 * n).rstrip("\n") for n in range(DISTINCT_LINES)]


def sample(kind, events):
    """Iterates over that many lines. They repeat, except in "rising", whose times never go back."""
    if kind == "rising":
        return (f"{START_MS + n},{HOSTS[n * 7 % len(HOSTS)]},{n * 7919 % 100_000},id{n - n % 2}"
                for n in range(events))
    return islice(cycle(pool(kind)), events)
