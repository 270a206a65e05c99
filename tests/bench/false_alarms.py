"""Counts false alarms: runs with a finding, on the bundled service and other correct ones."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tenantbleed import demo
from tenantbleed.demo import workspace
from tenantbleed.demo.faults import QUIRKS
from tenantbleed.demo.server import running
from tests.support.awkward_memos import Consolidating, Evicting, Indexed, Replacing, Reseeded, Trashing
from tests.support.memos import serving

COMMAND = [sys.executable, "-m", "tenantbleed"]
MOST_SECONDS = 900
FEW_USERS = "[identities]\ntenants = 2\nusers = 2\n"  # so that episodes meet in one account


@contextmanager
def bundled(plan, *quirks, directory):
    with running(*quirks) as url:
        yield plan, url


@contextmanager
def memos(make, directory, **plan_parts):
    with serving(service := make(), directory, extra=FEW_USERS, **plan_parts) as plan:
        yield plan, service.url


# By name: what starts the service, and gives its plan and its address.
VARIANTS = {
    "workspace": partial(bundled, workspace.PLAN_PATH),
    "revocation": partial(bundled, workspace.REVOCATION_PLAN_PATH),
    "plain": partial(bundled, demo.PLAN_PATH),
    **{name: partial(bundled, demo.PLAN_PATH, name) for name in QUIRKS},
    "quota": partial(memos, Evicting),
    "reset": partial(memos, Reseeded),
    "merging": partial(memos, Consolidating),
    "lagging-index": partial(memos, Indexed),
    "soft-delete": partial(memos, lambda: Trashing({"deleted_at": None}, {"deleted_at": "2030-01-01"})),
    "whole-update": partial(
        memos, Replacing, update='request = "PUT /memos/{id}"\njson = { text = "{content}" }'
    ),
}


def trial(variant, seed, duration):
    with tempfile.TemporaryDirectory() as scratch, VARIANTS[variant](directory=Path(scratch)) as (plan, url):
        out = Path(scratch) / "out"
        flags = [
            "--out",
            out,
            "--seed",
            str(seed),
            "--duration",
            duration,
            "--confirm",
            "0s",
            "--workers",
            "1",
        ]
        done = subprocess.run(
            [*COMMAND, "run", plan, *flags],
            env=os.environ | {"TENANTBLEED_DEMO_URL": url},
            capture_output=True,
            text=True,
            timeout=MOST_SECONDS,
            check=False,
        )
        if not (out / "report.json").exists():
            sys.exit(f"{variant} left no report on seed {seed}:\n{done.stderr}")
        return json.loads((out / "report.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help="all of them, if none is named")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--duration", default="1s", help="of each run's load, after its sweep")
    parser.add_argument("--jobs", type=int, default=3, help="runs at once")
    options = parser.parse_args()
    if unknown := set(options.variants) - VARIANTS.keys():
        parser.error(f"no such variant: {', '.join(sorted(unknown))}. Choose from {', '.join(VARIANTS)}")
    runs = [(name, seed) for seed in range(1, options.seeds + 1) for name in options.variants or VARIANTS]
    verdicts = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        reports = pool.map(lambda run: trial(*run, options.duration), runs)
        for (name, seed), report in zip(runs, reports, strict=True):
            verdicts[report["verdict"]] += 1
            notes = [finding["fingerprint"] for finding in report["findings"]] or report["reasons"][:1]
            print(f"{name}, seed {seed}: {report['verdict']}", *notes, sep="; ", flush=True)
    print(f"{verdicts['FAIL']} false alarms in {len(runs)} runs: {dict(verdicts)}")
    sys.exit(bool(verdicts["FAIL"]))


if __name__ == "__main__":
    main()
