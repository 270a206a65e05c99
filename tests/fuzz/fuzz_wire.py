"""Fuzzes the reading of responses. From the repository's root:

uv run --group fuzz python -m tests.fuzz.fuzz_wire -max_total_time=120
"""

import gzip
import sys
import tempfile
import zlib
from pathlib import Path

import atheris
import brotli

with atheris.instrument_imports(include=["tenantbleed"]):
    from tests.support.raw_http import CHUNKED, chunk, ok
    from tests.support.wire_feed import feed

LIMIT = 2000
SEEDS = [
    ok(headers=b"Connection: keep-alive\r\nX-Trace: a1\r\nContent-Type: text/plain\r\n"),
    ok(),
    ok() + ok(),
    ok(headers=b"Content-Length: 4, 4\r\n"),
    ok(brotli.compress(b"one " * 9), b"Content-Encoding: br\r\n"),
    ok(b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0one" * 2, b"Content-Encoding: zstd\r\n"),
    b"HTTP/1.0 500 Oops\r\nConnection: close\r\n\r\nto the end",
    b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: a\r\n\r\nb",
    CHUNKED + chunk(b"one") + b"3;a=b\r\ntwo\r\n0\r\nTrailer: a\r\n\r\n",
    ok(gzip.compress(b"one") + gzip.compress(bytes(LIMIT - 3)), b"Content-Encoding: gzip\r\n"),
    b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + zlib.compress(b"bare " * 9, wbits=-15),
    b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate, gzip\r\n\r\n" + gzip.compress(zlib.compress(b"twice")),
]


def check(data):
    """The first byte picks the method and the size of packets; the server says the rest."""
    if not data:
        return
    method, size, raw = b"HEAD" if data[0] >= 224 else b"GET", data[0] % 32 + 1, data[1:]
    at_once = feed([raw], method, LIMIT)
    in_pieces = feed([raw[at : at + size] for at in range(0, len(raw), size)], method, LIMIT)
    for response, usable in (at_once, in_pieces):
        assert response.complete == (not response.problem)
        assert not response.complete or (response.status >= 200 and len(response.body) <= LIMIT)
        assert len(response.body) <= 4 * LIMIT + 2 * len(raw)
        assert not usable or (response.problem in ("", "undecodable body") and not response.stray)
        assert raw.endswith(response.stray)
    assert summary(*at_once) == summary(*in_pieces), (at_once, in_pieces)


def summary(response, usable):
    """What may not depend on where packets end."""
    if not response.complete:
        return None
    return response.status, response.headers, response.body, response.stray.lstrip(b"\r\n"), usable


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(b"\0" + seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
