"""Times what a user waits for, from an OpenAPI file: python -m tests.bench.waiting [OPTION]... [CASE]...

finding: until a leak in the last resource is on the screen, beside Schemathesis.
aegra: until the first finding in Aegra 0.9.6, beside Schemathesis. It needs root, as does the next.
pocketbase: the same for PocketBase, with one rule loosened.
verdict: until `discover` and a default `run` have passed, beside an earlier commit.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from math import inf
from pathlib import Path
from statistics import median

from tests.bench import real_servers, routes
from tests.bench.generators import program
from tests.real.environments import ROOT, environment
from tests.real.unaided import write_start

EARLIER, SCHEMATHESIS = "dac23d5", "schemathesis==4.32.5"
OUR_FINDING = re.compile(r"(tenant|user)-(leak|mutation|injection)")
# It describes failures only as it ends, but counts each as it comes, and stops at the first.
THEIR_FINDING = re.compile(r"[1-9]\d* failed|FAILURES")
START = """
[target]
url = "{url}"
headers = {{ X-Tenant = "{{tenant}}", X-User = "{{user}}" }}
isolates = ["tenant", "user"]
openapi = "openapi.json"
"""
PEERS = '[auth.wfc]\npath = "auth.json"\npeers = ["ann", "bob"]\n'


@contextmanager
def service(options, *, leaky):
    """Yields its URL, and a folder with what either tool starts from."""
    arguments = [sys.executable, "-m", "tests.bench.routes", "--delay", str(options.delay)]
    arguments += ["--leaky", routes.kinds(options.routes)[-1]] if leaky else []
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(arguments, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        url, folder = f"http://127.0.0.1:{int(process.stdout.readline())}", Path(scratch)
        start = START.format(url=url)
        if options.accounts:
            rows = (f"t{n // 2 if options.accounts > 2 else n},u{n}\n" for n in range(options.accounts))
            (folder / "accounts.csv").write_text("tenant,user\n" + "".join(rows))
            start += '[identities]\nfile = "accounts.csv"\n'
        (folder / "start.toml").write_text(start)
        (folder / "openapi.json").write_text(json.dumps(routes.description(options.routes)))
        write_peers(folder, [{"X-Tenant": name, "X-User": name} for name in ("ann", "bob")])
        yield url, folder


@contextmanager
def real(server):
    """The same for one of `real_servers`."""
    with tempfile.TemporaryDirectory() as scratch, server(folder := Path(scratch)) as (accounts, description):
        write_start(folder, accounts, "tenant", description)
        write_peers(folder, [{"Authorization": f"Bearer {each.token}"} for each in accounts.values()])
        yield next(iter(accounts.values())).url, folder


def write_peers(folder, headers):
    peers = [
        {"name": name, "fixedHeaders": [{"name": key, "value": value} for key, value in each.items()]}
        for name, each in zip(("ann", "bob"), headers, strict=True)
    ]
    (folder / "auth.json").write_text(json.dumps({"auth": peers}))
    (folder / "schemathesis.toml").write_text(PEERS)


def run_until(command, folder, wanted=None, *, bound=None):
    """Whether `wanted` showed, which ends the command. Without a `bound` in seconds, it may not fail."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    variables = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=variables, **streams) as process:
        lines, timer = [], threading.Timer(bound, process.kill)
        timer.daemon = True
        timer.start()
        for line in process.stdout:
            lines.append(line)
            if wanted and wanted.search(line):
                process.kill()  # its service is thrown away, so there is nothing to clean up
                print(f"  {line.strip()}", file=sys.stderr)
                return True
    if process.returncode:
        print(f"{command[0]} exited with {process.returncode}:\n{''.join(lines[-40:])}", file=sys.stderr)
        if not bound:
            sys.exit(1)
    return False


def ours(command, target, *, leaky=True):
    with target() as (_, folder):
        started, wanted = time.perf_counter(), OUR_FINDING if leaky else None
        if not run_until([command, "discover", "start.toml", "--out", "plan.toml"], folder, wanted):
            print(f"  discover: {time.perf_counter() - started:.1f} s", file=sys.stderr)
            if run_until([command, "run", "plan.toml", "--out", "run"], folder, wanted) != leaky:
                sys.exit(f"{command} missed the leak")
        seconds = time.perf_counter() - started
        if not leaky:
            report = json.loads((folder / "run" / "report.json").read_text())
            held = sum(route["state"] == "held" for route in report["routes"])
            print(f"  {held} routes held, {report['totals']['requests']:,} requests", file=sys.stderr)
        return seconds


def schemathesis(options, target):
    """Infinite if it finds nothing. On some releases of Python 3.11 its threads crash the parser."""
    command = [
        environment("schemathesis-4.32.5", SCHEMATHESIS, python="3.12") / "bin" / "st",
        "run",
        "openapi.json",
    ]
    run_until([command[0], "--version"], ROOT)  # its first start compiles it
    command += ["--checks", "object_level_authorization", "--workers", 8, "--max-failures", 1]
    command += ["--phases", options.phases] if options.phases else []
    with target() as (url, folder):
        started = time.perf_counter()
        found = run_until([*command, "--url", url], folder, THEIR_FINDING, bound=options.bound)
        seconds = time.perf_counter() - started
    print(f"  Schemathesis: {'a finding' if found else 'nothing'} after {seconds:.1f} s", file=sys.stderr)
    return seconds if found else inf


def earlier(options, target):
    command = (
        options.earlier or environment(EARLIER, f"git+{ROOT.as_uri()}@{EARLIER}") / "bin" / "tenantbleed"
    )
    return ours(command, target, leaky=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default all")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--routes", type=int, default=100)
    parser.add_argument("--delay", type=float, default=0.02, help="seconds before each response")
    parser.add_argument("--accounts", type=int, default=0, help="by default ids are generated")
    parser.add_argument("--earlier", metavar="COMMAND", help=f"an installed {EARLIER}")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--bound", type=int, default=300, help="seconds that Schemathesis may take")
    parser.add_argument("--phases", help="of Schemathesis, such as stateful; by default all")
    options = parser.parse_args()
    cases = {
        "finding": partial(service, options, leaky=True),
        "aegra": partial(real, real_servers.aegra),
        "pocketbase": partial(real, real_servers.loosened_pocketbase),
        "verdict": partial(service, options, leaky=False),
    }
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case {min(unknown)!r}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for case in options.cases or cases:
        name, other = (EARLIER, earlier) if case == "verdict" else ("Schemathesis", schemathesis)
        own, theirs = [], []
        for _ in range(options.rounds):
            own.append(ours(program("tenantbleed"), cases[case], leaky=case != "verdict"))
            theirs += [] if options.ours_only else [other(options, cases[case])]
        line = f"{case}: tenantbleed {median(own):.1f} s"
        if pairs := [(a, b) for a, b in zip(own, theirs, strict=False) if b < inf]:
            ratio = median(a / b for a, b in pairs)
            line += f", {name} {median(b for _, b in pairs):.1f} s, ratio {ratio:.2f}"
        if inf in theirs:
            line += f"; {name} found nothing in {theirs.count(inf)} of {len(theirs)} rounds"
        print(line, flush=True)


if __name__ == "__main__":
    main()
