"""Two hosts on one machine, each with its own network, files, processes and monotonic clock.

Ray probes cloud metadata addresses, so it runs nowhere but here, where no route leads out. The namespaces
have no names, and last as long as a process that waits on a pipe: however pytest ends, they end with it.
"""

import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.real.environments import ROOT
from tests.real.servers import program

# Ray and the target are on separate wires, so a host that is cut off from Ray can still reach the target.
RAY_NET, TARGET_NET = "10.77.0", "10.78.0"
HEAD = f"{RAY_NET}.1:6379"


def wait_for(condition, what, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


class Host:
    """It sees `files` at `home`, where the other host sees its own."""

    def __init__(self, base, number, environment, stack):
        self.number, self.home, self.files = number, base / "home", base / f"host{number}"
        # A copy, so that one host's code can be made to differ.
        shutil.copytree(ROOT / "src", self.files / "src")
        (self.files / "tmp").mkdir()
        (self.files / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        self.variables = {
            "PATH": f"{environment}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "PYTHONPATH": str(self.home / "src"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_raylet_start_wait_time_s": "120",  # for a busy machine
        }
        spaces = ["--net", "--mount", "--pid", "--mount-proc", "--time", f"--monotonic={number * 500_000}"]
        script = 'mount --bind "$0" "$1" && ip link set lo up && echo && exec env --ignore-signal=CHLD cat'
        holder = subprocess.Popen(
            ["unshare", *spaces, "--kill-child", "sh", "-c", script, self.files, self.home],
            env=self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._started = []
        stack.enter_context(holder)
        stack.callback(self._end, holder)
        if not holder.stdout.readline():
            pytest.skip("namespaces cannot be made here: it takes root")
        (self.pid,) = children(holder.pid)

    def start(self, *command, variables=(), **options):
        spaces = ["--net", "--mount", "--pid", "--time", f"--wdns={self.home}"]
        process = subprocess.Popen(
            ["nsenter", f"--target={self.pid}", *spaces, *map(str, command)],
            env=self.variables | dict(variables),
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self._started.append(process)
        return process

    def run(self, *command):
        process = self.start(*command)
        out, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
        return out

    def processes(self, word):
        """The ids, as this host knows them, of its processes whose command line has `word`."""
        found = []
        for path in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/cmdline"):
            try:
                found += [int(path.parent.name)] * (word.encode() in path.read_bytes())
            except OSError:
                continue
        return found

    def kill(self, *pids):
        self.run("sh", "-c", 'kill -KILL "$@"', "kill", *pids)

    def _end(self, holder):
        holder.stdin.close()  # the kernel kills a namespace's processes when its first one ends
        for process in self._started:
            with process:
                process.wait(30)


@contextmanager
def two_hosts(environment):
    program("ip")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="tb", dir="/tmp") as name, ExitStack() as stack:
        base = Path(name)
        (base / "home").mkdir()
        hosts = a, b = [Host(base, number, environment, stack) for number in (1, 2)]
        for wire, network in (("ray", RAY_NET), ("target", TARGET_NET)):
            ends = [["name", wire, "netns", str(host.pid)] for host in hosts]
            subprocess.run(
                [program("ip"), "link", "add", *ends[0], "type", "veth", "peer", *ends[1]], check=True
            )
            for host in hosts:
                host.run("ip", "address", "add", f"{network}.{host.number}/24", "dev", wire)
                host.run("ip", "link", "set", wire, "up")
        token = secrets.token_hex(32)
        for host in hosts:
            assert not host.run("ip", "route", "show", "default")
            host.variables["RAY_AUTH_TOKEN"] = token
        yield a, b


def start_ray(a, b):
    """With the script that a real host would use. The head is on `a`."""
    for host, role in ((a, "head"), (b, HEAD)):
        flags = [f"--node-ip-address={RAY_NET}.{host.number}", "--num-cpus=1", "--num-gpus=0"]
        log = host.files / "start.log"
        with log.open("w") as file:
            process = host.start(ROOT / "workers/start.sh", role, *flags, stdout=file, stderr=file)

        def is_up(process=process, log=log):
            assert process.poll() is None, log.read_text()
            return "Ray runtime started" in log.read_text()

        wait_for(is_up, "Ray")
