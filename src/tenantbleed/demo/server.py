"""Runs the bundled service on loopback, in this process or in a child."""

import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tenantbleed.demo.app import create_app
from tenantbleed.demo.facts import DEFAULT_POLICY
from tenantbleed.demo.faults import parts_for
from tenantbleed.model.errors import UsageError

HOST = "127.0.0.1"
READY = "listening on "
BACKLOG = 4096
START_SECONDS = 60


def serve(
    faults: Iterable[str] = (), port: int = 0, policy: str = DEFAULT_POLICY, content_check: str | None = None
) -> None:
    """Serves until interrupted. Port 0 picks a free one."""
    import uvicorn  # slow to import, and `running` has no need of it

    config = uvicorn.Config(
        create_app(faults, policy, content_check),
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,
    )
    config.load()
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        # The socket already queues connections, so a client may start at once.
        print(f"{READY}http://{HOST}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run(sockets=[listener])


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port: give 1 to 65535, or 0 for any free one")
    try:
        return socket.create_server((HOST, port), backlog=BACKLOG)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise UsageError(
            f"cannot listen on port {port} ({reason}): choose another, or 0 for any free one"
        ) from error


@contextmanager
def running(*faults: str) -> Iterator[str]:
    """Starts the service as a child process and yields its URL. The child never outlives this process."""
    parts_for(faults)  # a wrong name is the caller's error, not the child's
    command = [sys.executable, "-m", "tenantbleed.demo", "--until-stdin-closes"]
    command += [f"--fault={name}" for name in faults]
    # In its own session the child misses Ctrl-C, and so still serves the clean-up that follows one.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        try:
            assert child.stdout is not None
            output = select.poll()
            output.register(child.stdout, select.POLLIN)
            line = child.stdout.readline() if output.poll(START_SECONDS * 1000) else ""
            if not line.startswith(READY):
                raise UsageError("the bundled service did not start: run `tenantbleed serve` to see why")
            yield line.removeprefix(READY).strip()
        finally:
            child.kill()
