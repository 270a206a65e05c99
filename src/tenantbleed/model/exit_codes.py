"""Of these, a run exits with the first that applies."""

USAGE = 2  # nothing was sent
FINDINGS = 1
INCONCLUSIVE = 3  # or errored, or incomplete
THRESHOLD = 4
PASS = 0

INTERRUPTED = 130  # a second Ctrl-C, as shells have it
