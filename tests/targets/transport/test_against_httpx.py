"""The wire must read any well-formed response as httpx does, however it is split into packets."""

import gzip
import socketserver
import threading
import zlib
from itertools import pairwise

import httpx
import pytest
from hypothesis import HealthCheck, given, reject, seed, settings
from hypothesis import strategies as st

from tests.support.raw_http import chunk
from tests.support.wire_feed import feed

CODINGS = [
    (None, lambda body: body),
    (b"gzip", gzip.compress),
    (b"deflate", zlib.compress),
    (b"deflate", lambda body: zlib.compress(body, wbits=-15)),
    (b"deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
]
fields = st.lists(
    st.tuples(
        st.text("abAB-1", max_size=5).map(lambda name: b"X" + name.encode()),
        st.text('ab :;,"\té', max_size=12).map(lambda value: value.encode()),
    ),
    max_size=3,
)


def lines(pairs):
    return b"".join(b"%b: %b\r\n" % pair for pair in pairs) + b"\r\n"


def normal(pairs):
    return [(name.lower(), value.strip(b" \t")) for name, value in pairs]


@st.composite
def pieces(draw, data):
    cuts = draw(st.sets(st.integers(0, len(data)), max_size=8) | st.just(set(range(len(data)))))
    return [data[start:end] for start, end in pairwise(sorted(cuts | {0, len(data)}))]


@st.composite
def exchanges(draw):
    method = draw(st.sampled_from(["GET", "GET", "GET", "HEAD"]))
    status = draw(st.sampled_from([200, 200, 201, 302, 404, 500, 204, 304]))
    interim = draw(st.lists(st.tuples(st.sampled_from([100, 102, 103, 150]), fields), max_size=2))
    coding, encode = draw(st.sampled_from(CODINGS))
    body = encode(draw(st.binary(max_size=60)) * draw(st.integers(1, 20)))
    headers, trailers = draw(fields) + [(b"Content-Encoding", coding)] * bool(coding), []
    framing = draw(st.sampled_from(["length", "chunked", "close"]))
    if framing == "length":
        headers.append((b"Content-Length", b"%d" % len(body)))
    elif framing == "chunked":
        headers.append((b"Transfer-Encoding", b"chunked"))
        trailers = draw(fields)
        last = draw(st.sampled_from([b"0\r\n", b"000;name=value\r\n"]))
        body = b"".join(map(chunk, draw(pieces(body)))) + last + lines(trailers)
    reusable = framing != "close" or status in (204, 304)
    if method == "HEAD" or status in (204, 304):
        body, trailers = b"", []
    raw = b"".join(b"HTTP/1.1 %d \r\n" % code + lines(pairs) for code, pairs in [*interim, (status, headers)])
    before = normal(pair for _, pairs in interim for pair in pairs)
    return method, draw(pieces(raw + body)), before, normal(trailers), reusable


class Answer(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(self.server.answer)


@pytest.fixture(scope="module")
def ask_httpx():
    with socketserver.TCPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        one_use = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(trust_env=False, verify=False, limits=one_use, timeout=30) as client:

            def ask(method, raw):
                server.answer = raw
                return client.request(method, f"http://127.0.0.1:{server.server_address[1]}")

            yield ask
        server.shutdown()


@seed(8)
@settings(max_examples=200, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(exchanges())
def test_the_wire_agrees_with_httpx(ask_httpx, exchange):
    method, packets, interim_headers, trailers, reusable = exchange
    try:
        theirs = ask_httpx(method, b"".join(packets))
    except httpx.DecodingError:  # it tells bare deflate from zlib by the first chunk, which may be too short
        reject()
    # The second time that a head comes in one packet, it is not parsed again.
    for split in (packets, [b"".join(packets)], [b"".join(packets)]):
        ours, usable = feed(split, method.encode(), timed=False)
        assert (ours.status, ours.body) == (theirs.status_code, theirs.content)
        assert (ours.problem, ours.stray, usable) == ("", b"", reusable)
        assert ours.headers == interim_headers + normal(theirs.headers.raw) + trailers
