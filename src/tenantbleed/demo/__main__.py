"""`python -m tenantbleed.demo`: the service without the tester's command line, which is slower to start."""

import argparse
import os
import sys
import threading

from tenantbleed.demo.facts import DEFAULT_POLICY
from tenantbleed.demo.server import serve
from tenantbleed.model.errors import UsageError


def _exit_when_stdin_closes() -> None:
    """The kernel closes the parent's end of the pipe however the parent dies."""
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tenantbleed.demo", description="The bundled service.")
    parser.add_argument("--fault", action="append", default=[], metavar="NAME", help="a fault or quirk")
    parser.add_argument("--port", type=int, default=0, help="0, the default, picks a free one")
    parser.add_argument("--policy", default=DEFAULT_POLICY, help="how the fact store settles conflicts")
    parser.add_argument("--content-check", metavar="COMMAND", help="prints allow, taint or reject for a fact")
    parser.add_argument("--until-stdin-closes", action="store_true", help="end with the parent process")
    options = parser.parse_args()
    if options.until_stdin_closes:
        threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    try:
        serve(options.fault, options.port, options.policy, options.content_check)
    except UsageError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
