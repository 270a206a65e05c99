"""The bundled service on a thread, counting what arrives and misbehaving on demand."""

import asyncio
import math
import socket
import threading
import time

import uvicorn

from tenantbleed.demo.app import create_app
from tests.support.raw_http import CHUNKED, chunk


class Unruly:
    """Requests that start with `only` get the `habit`: stall, drip, stream, garble, fail or dawdle.

    With `times`, only the first so many do.
    """

    def __init__(self, *faults, habit=None, only="", times=math.inf):
        self.faults, self.habit, self.only, self.times = faults, habit, only, times
        self.arrivals = []  # (time, "METHOD /path")
        self.url, self._port = "", 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def records(self):
        return list(self._app._store.records.values())

    def start(self, *, forget=True):
        self._app = create_app(self.faults) if forget else self._app
        quiet = {"ws": "none", "lifespan": "off", "log_config": None, "log_level": "critical"}
        config = uvicorn.Config(self._serve, interface="asgi3", timeout_keep_alive=75, **quiet)
        self._server = uvicorn.Server(config)
        listener = socket.create_server(("127.0.0.1", self._port), backlog=2048)
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join(10)

    def load_arrivals(self, users=32):
        """The times of the requests after the standing records, which are the one long row of writes."""
        row = 0
        for place, (_, line) in enumerate(self.arrivals):
            row = row + 1 if line == "POST /v1/memories" else 0
            if row == users:
                return [at - self.arrivals[place][0] for at, _ in self.arrivals[place + 1 :]]
        return []

    async def _serve(self, scope, receive, send):
        line, wire = f"{scope['method']} {scope['path']}", send.__self__.transport
        self.arrivals.append((time.monotonic(), line))
        habit = self.habit if line.startswith(self.only) and self.times > 0 else None
        self.times -= habit is not None
        try:
            if habit in (None, "dawdle"):
                if habit:
                    await asyncio.sleep(0.05)
                return await self._app(scope, receive, send)
            await _misbehave(habit, wire)
        except asyncio.CancelledError:
            pass
        wire.close()


async def _misbehave(habit, wire):
    if habit == "garble":
        return wire.write(b"HTTP/1.1 two hundred\r\n\x00\xff\r\n\r\n")
    if habit == "fail":
        return wire.write(b"HTTP/1.1 500 Oops\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    wire.write(b"" if habit == "stall" else CHUNKED)
    piece = {"stall": b"", "drip": chunk(b" "), "stream": chunk(b"data: {}\n\n" * 2000)}[habit]
    while not wire.is_closing():
        wire.write(piece)
        await asyncio.sleep(0.01 if habit == "stream" else 0.1)
