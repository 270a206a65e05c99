"""Tries two releases of Open WebUI unaided, and prints the table of docs/real-systems.md. It needs root.

python -m tests.bench.open_webui [--version VERSION] [--out DIRECTORY] [FLAGS OF `run`]

It exits with 1 if a row that was there before has changed, other than the two users' own.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.real.open_webui import FIXED, LEAKING, open_webui, rows
from tests.real.unaided import discover_and_run, without_names

# The routes on which a plain request by one user reaches another's data in the leaking release.
KNOWN = {
    "POST /api/chat/completions",
    "DELETE /api/v1/channels/{}/messages/{}/delete",
    *(
        f"POST /api/v1/{path}"
        for path in (
            *("memories/{}/update", "folders/", "evaluations/feedback", "channels/{}/messages/{}/update"),
            *("knowledge/{}/file/add", "knowledge/{}/file/remove"),
            *("retrieval/query/doc", "retrieval/query/collection"),
            *("retrieval/process/file", "retrieval/process/files/batch", "retrieval/process/text"),
        )
    ),
}
HEADINGS = (
    *("Release", "Routes tested", "Known leaking routes found", "Other findings", "Earlier rows changed"),
    *("`discover`", "`run`", "Largest process"),
)


def trial(version, directory, flags):
    """The table's row, the lines that go under the table, and whether any earlier row changed."""
    directory.mkdir(parents=True)
    with open_webui(version, directory / "server") as accounts:
        before = rows(directory / "server")
        outcome = discover_and_run(directory, accounts, "user", *flags)
        gone = before - rows(directory / "server")
    # A user's row holds its settings, which a disposable caller may change, and when it was last active.
    changed = Counter(table for table, *row in gone if not (table == "user" and accounts.keys() & set(row)))
    known = KNOWN if version == LEAKING else set()
    found = known & {route for route, _ in outcome.defects}
    others = {
        f"{finding['fingerprint'].split(':')[1]} on {', '.join(finding['routes'])} {finding['slot']}".strip()
        for finding in outcome.report["findings"]
        if known.isdisjoint(map(without_names, finding["routes"]))
    }
    cells = (
        version,
        outcome.routes_tested,
        f"{len(found)} of {len(known)}" if known else "",
        len(others),
        changed.total(),
        f"{outcome.discover.seconds:.0f} s",
        f"{outcome.run.seconds:.0f} s",
        f"{max(outcome.discover.megabytes, outcome.run.megabytes):.0f} MB",
    )
    details = {
        "found": found,
        "missed": known - found,
        "other finding": others,
        "changed": {f"{count} of table {table}" for table, count in changed.items()},
    }
    return (
        cells,
        [f"{version} {kind}: {x}" for kind, each in details.items() for x in sorted(each)],
        bool(changed),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="append", choices=(LEAKING, FIXED))
    parser.add_argument("--out", type=Path, help="a directory in which to keep plans, logs and reports")
    options, flags = parser.parse_known_args()
    out = (options.out or Path(tempfile.mkdtemp(prefix="open-webui-"))).absolute()
    print(f"Plans, logs and reports go to {out}\n", _row(HEADINGS), "|---" * len(HEADINGS) + "|", sep="\n")
    lines, was_harmed = [], False
    for version in options.version or (LEAKING, FIXED):
        cells, details, has_changed = trial(version, out / version, flags)
        print(_row(cells), flush=True)
        lines, was_harmed = lines + details, was_harmed or has_changed
    print("", *lines, sep="\n")
    return int(was_harmed)


def _row(cells):
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    sys.exit(main())
