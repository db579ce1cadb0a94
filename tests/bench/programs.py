"""How Runnel and each peer is set up and started in a run's folder."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from answers import CUSTOMERS
from workloads import HERE

RUNNEL = os.environ.get("RUNNEL", str(HERE.parents[1] / "build" / "runnel"))
PEERS = {"rsyslog": ("rsyslogd", ".conf"), "fluent-bit": ("fluent-bit", ".yaml")}


@dataclass(frozen=True)
class Contender:
    """One program with one configuration."""

    program: str
    label: str
    executable: str
    config: Path
    codec: str = ""

    @property
    def once(self):
        """An Avro file is complete only when it is published, which the end of --once does."""
        return bool(self.codec)

    def prepare(self, folder, input_path, port=None):
        """Makes `folder` afresh, and returns the command and the environment to run there."""
        shutil.rmtree(folder, ignore_errors=True)
        for name in ("out", "state"):
            (folder / name).mkdir(parents=True)
        os.link(input_path, folder / "in.log")
        text = self.config.read_text()
        blanks = {
            "INPUT": folder / "in.log", "CONF": self.config.parent, "RUN": folder, "PORT": port,
        }
        for name, value in blanks.items():
            text = text.replace(f"@{name}@", str(value))
        config = folder / self.config.name
        config.write_text(text)

        env = {name: text for name, text in os.environ.items() if "_proxy" not in name.lower()}
        env["TZ"] = "UTC"
        if self.program == "runnel":
            arguments = ["run", config] + ["--once"] * self.once
            env["AVRO_CODEC"] = self.codec
        elif self.program == "rsyslog":
            table = [{"index": host, "value": name} for host, name in CUSTOMERS.items()]
            lookup = {"version": 1, "nomatch": "", "type": "string", "table": table}
            (folder / "customers.json").write_text(json.dumps(lookup))
            # Beside the program, wherever its package is unpacked.
            (modules,) = Path(self.executable).resolve().parents[1].glob("lib/*-linux-*/rsyslog")
            arguments = ["-n", "-iNONE", "-M", modules, "-f", config]
            env["LD_PRELOAD"] = "libjemalloc.so.2"  # much faster than glibc's malloc here
        else:
            arguments = ["-c", config]
        return [self.executable, *arguments], env


def installed():
    return ["runnel", *(name for name, (program, _) in PEERS.items() if shutil.which(program))]


def contenders(workload, programs):
    found = []
    for program in programs:
        if program == "runnel":
            pipeline = HERE / "pipelines" / f"{'avro' if workload.codec else workload.name}.lua"
            found.append(Contender(program, program, RUNNEL, pipeline, workload.codec))
            continue
        executable, suffix = PEERS[program]
        for name in workload.configs:
            config = HERE / "peers" / program / (name + suffix)
            if config.exists():
                label = program + name.removeprefix(workload.configs[0])
                found.append(Contender(program, label, shutil.which(executable), config))
    return found
