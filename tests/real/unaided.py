"""A real server tried as a new user would: its description, two accounts, `discover` and `run`."""

import ctypes
import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.real import servers
from tests.support.command_line import COMMAND

_NETWORK_NAMESPACE = 0x40000000  # CLONE_NEWNET
_LONGEST_COMMAND = 1800  # seconds


@contextmanager
def offline():
    """Puts this thread, and the processes that it starts, in a network that has only loopback."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as outside:
        if libc.unshare(_NETWORK_NAMESPACE):
            pytest.skip("namespaces cannot be made here: it takes root")
        try:
            subprocess.run([servers.program("ip"), "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert not libc.setns(outside.fileno(), _NETWORK_NAMESPACE)


class Account:
    """Sends plain requests, each on a connection of its own."""

    def __init__(self, url, token=None):
        self.url, self.token = url, token

    def send(self, route, body=None, **options):
        method, path = route.split()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return httpx.request(
            method, self.url + path, json=body, headers=headers, timeout=120, trust_env=False, **options
        )

    def ask(self, route, body=None, **options):
        """The decoded reply to a request that has to work."""
        reply = self.send(route, body, **options)
        assert reply.is_success, f"{route}: {reply.status_code} {reply.text[:300]}"
        return reply.json() if reply.content else None


@dataclass
class Command:
    code: int
    output: str
    seconds: float
    megabytes: float  # the peak of its largest process


@dataclass
class Outcome:
    discover: Command
    run: Command
    report: dict

    @property
    def defects(self):
        """Each finding's route and slot."""
        return {(without_names(route), f["slot"]) for f in self.report["findings"] for route in f["routes"]}

    @property
    def routes_tested(self):
        return sum(route["state"] in ("held", "leaked") for route in self.report["routes"])


def without_names(route):
    return re.sub(r"\{[^}]*\}", "{}", route)


def write_start(directory, accounts, boundary, description=None):
    """`accounts` maps each user to its Account. They are of one tenant unless `boundary` is "tenant"."""
    url = next(iter(accounts.values())).url
    rows = [
        f"{user if boundary == 'tenant' else 'site'},{user},{each.token}" for user, each in accounts.items()
    ]
    (directory / "accounts.csv").write_text("\n".join(["tenant,user,token", *rows]))
    (directory / "openapi.json").write_text(json.dumps(description or Account(url).ask("GET /openapi.json")))
    (directory / "start.toml").write_text(
        f'[target]\nurl = "{url}"\nheaders = {{ Authorization = "Bearer {{token}}" }}\n'
        f'isolates = ["{boundary}"]\nopenapi = "openapi.json"\n\n'
        '[identities]\nfile = "accounts.csv"\ndisposable = true\n'
    )


def discover_and_run(directory, accounts, boundary, *flags):
    write_start(directory, accounts, boundary)
    discover = _command(directory, "discover", "start.toml", "--out", "plan.toml")
    assert (directory / "plan.toml").exists(), discover.output[-3000:]
    run = _command(directory, "run", "plan.toml", "--out", "run", "--seed", "1", *flags)
    assert (directory / "run/report.json").exists(), run.output[-3000:]
    return Outcome(discover, run, json.loads((directory / "run/report.json").read_text()))


def _command(directory, name, *arguments):
    log, started = directory / f"{name}.log", time.monotonic()
    with log.open("w") as output:
        command = ["timeout", "--kill-after=60", str(_LONGEST_COMMAND), COMMAND, name, *arguments]
        child = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)  # its usage covers the workers that it waited for
        child.returncode = os.waitstatus_to_exitcode(status)
    done = Command(child.returncode, log.read_text(), time.monotonic() - started, usage.ru_maxrss / 1024)
    assert "Traceback" not in done.output, done.output[-3000:]
    return done
