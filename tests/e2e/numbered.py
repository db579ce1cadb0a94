"""Numbered lines, for showing that none is lost, doubled or out of order."""

import threading
import time


def numbered(first, last):
    return [f"{n:09d} {'x' * 90}" for n in range(first, last)]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def counts_add_up(status):
    counts = status["counts"]
    return (sum(counts[name] for name in ("read", "emitted", "copied", "replayed"))
            == sum(counts[name] for name in ("delivered", "waiting", "filtered", "dead", "lost")))


class Writer:
    """Appends numbered lines to a file for as long as its `with` block runs."""

    def __init__(self, path, lines_per_ms=20):
        self.path, self.step, self.count = path, 5 * lines_per_ms, 0
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.write)

    def write(self):
        with open(self.path, "ab", buffering=0) as file:
            while not self.stopping.is_set():
                file.write(text_of(numbered(self.count, self.count + self.step)).encode())
                self.count += self.step
                time.sleep(0.005)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()
