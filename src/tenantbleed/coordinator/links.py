"""How workers are started and reached. Local processes and Ray carry the same messages to the same worker."""

import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import trio

from tenantbleed.worker.messages import FRAME_HEADER, MOST_FRAME_BYTES, framed

_EXIT_SECONDS = 3.0


class Link(Protocol):
    async def send(self, message: bytes) -> None:
        """Called by one task at a time. Does nothing once the worker is gone."""

    async def receive(self) -> bytes | None:
        """None once the worker is gone."""

    async def close(self, *, gently: bool) -> None:
        """When this returns, the worker is sending nothing. `gently` gives it a moment to finish first."""


class Launcher(Protocol):
    async def launch(self, place: int) -> Link:
        """Raises OSError if no worker can be started."""


async def next_frame(buffer: bytearray, more: Callable[[], Awaitable[bytes]]) -> bytes | None:
    """Takes one message out of `buffer`, which `more` fills. None once that gives nothing."""
    while (end := FRAME_HEADER + int.from_bytes(buffer[:FRAME_HEADER])) > len(buffer):
        data = await more()
        if not data or len(buffer) > MOST_FRAME_BYTES:
            return None
        buffer += data
    message = bytes(buffer[FRAME_HEADER:end])
    del buffer[:end]
    return message


class LocalLauncher:
    async def launch(self, place: int) -> Link:
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", "tenantbleed.worker", str(theirs.fileno()), str(os.getpid())]
        try:
            # In a session of its own it misses Ctrl-C, and so can clean up after one. Standard output is
            # for results, so whatever an adapter prints goes to standard error.
            process = await trio.lowlevel.open_process(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,
            )
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()
        return _LocalLink(process, trio.SocketStream(trio.socket.from_stdlib_socket(ours)))


class _LocalLink:
    def __init__(self, process: trio.Process, stream: trio.SocketStream) -> None:
        self._process, self._stream = process, stream
        self._buffer = bytearray()

    async def send(self, message: bytes) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await self._stream.send_all(framed(message))

    async def receive(self) -> bytes | None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            return await next_frame(self._buffer, lambda: self._stream.receive_some(1 << 18))
        return None

    async def close(self, *, gently: bool) -> None:
        with trio.move_on_after(_EXIT_SECONDS if gently else 0):
            await self._process.wait()
        self._process.kill()
        await self._process.wait()
        await self._stream.aclose()
