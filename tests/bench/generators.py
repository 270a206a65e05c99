"""Finds or installs each load generator, and gives its command line for a case."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.real.environments import ROOT, environment

HERE = Path(__file__).parent
K6, LOCUST = "k6=1.2.3", "locust>=2.40,<3"
LOCUST_START = 1  # seconds; its --run-time counts its own start-up
SAME_WORK = ("--scenario=tenant-isolation", "--scenario=user-isolation", "--interleaving=turns")
SETTINGS = {
    "GOMAXPROCS": "1",
    "GOGC": "800",
    "K6_NO_USAGE_REPORT": "true",
    "K6_AUTO_EXTENSION_RESOLUTION": "false",
}


class Missing(Exception):
    """A generator that cannot be installed from here; the message says how to get it."""


@dataclass(frozen=True)
class Case:
    seconds: int
    in_flight: int = 64
    tenants: int = 10
    size: int = 1024
    tls: bool = False
    resources: int = 0  # in place of the top-level operations
    everything: bool = False  # every scenario, overlap and disturbance, which the other generators cannot do
    rounds: int = 1  # of reads, as `load.rounds` has them
    delay: float = 0.0
    rate: int = 0  # requests a second; 0 for a closed model

    def variables(self, url):
        return SETTINGS | {
            "BENCH_URL": url,
            "BENCH_TENANTS": str(self.tenants),
            "BENCH_IN_FLIGHT": str(self.in_flight),
            "BENCH_ROUNDS": str(self.rounds),
            # Only some of tenantbleed's episodes repeat their reads, so k6's mix takes fewer rounds.
            "BENCH_K6_ROUNDS": str(max(1, self.rounds // 3)),
            "BENCH_RATE": str(self.rate),
            "BENCH_DURATION": f"{self.seconds}s",
        }


def program(name):
    if name == "tenantbleed":
        return str(Path(sys.executable).with_name(name))
    if name == "locust":
        return str(environment("locust", LOCUST) / "bin" / "locust")
    if found := shutil.which(name):
        return found
    if name == "wrk":
        raise Missing("wrk is missing: install your system's package, such as `apt-get install wrk`")
    home = Path(os.environ.get("TENANTBLEED_ENVS") or ROOT / ".cache" / "envs").absolute() / "k6"
    if not (home / "bin" / "k6").exists():
        if not shutil.which("micromamba"):
            raise Missing("k6 is missing: put it on PATH, or put micromamba there to have it installed")
        if subprocess.run(["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", K6]).returncode:
            raise Missing("k6 is missing: micromamba could not install it, so put it on PATH")
    return str(home / "bin" / "k6")


def plan_text(case):
    text = (HERE / "plan.toml").read_text()
    if not case.resources:
        return text
    start = text.index("[ops.")
    copies = (
        text[start:].replace("[ops.", f"[resources.kind{n}.ops.").replace(" /", f" /kinds/{n:02}/")
        for n in range(case.resources)
    )
    return "\n".join([text[:start], *copies])


def command(name, case, url, metrics_port):
    """To be run beside a plan.toml of `plan_text`, with `case.variables`. It exits 0 if every check held."""
    seconds, in_flight = f"{case.seconds}s", str(case.in_flight)
    arguments = {
        "tenantbleed": [
            *("run", "plan.toml", "--out", "run", "--workers", "1", "--duration", seconds),
            *(("--rate", str(case.rate)) if case.rate else ("--concurrency", in_flight)),
            *(() if case.everything else SAME_WORK),
            *("--metrics", f"127.0.0.1:{metrics_port}"),
        ],
        "k6": ["run", "--quiet", "--address=", "--summary-export=summary.json", HERE / "k6.js"],
        "locust": [
            *("-f", HERE / "locustfile.py", "--headless", "--only-summary", "--host", url),
            *(
                "--users",
                in_flight,
                "--spawn-rate",
                in_flight,
                "--run-time",
                f"{case.seconds + LOCUST_START}s",
            ),
        ],
        "wrk": ["-t1", "-c", in_flight, "-d", seconds, "-s", HERE / "wrk.lua", f"{url}/search"],
    }
    return [program(name), *arguments[name]]
