import ssl

import h2.config
import h2.connection
import h2.events
import pytest
import trustme

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.schema import Tls
from tests.support.raw_http import ok, read_head, saying, send

pytestmark = pytest.mark.anyio
HTTPX = {"transport": "httpx", "tls": Tls(verify=False)}


async def echo_request_line(reader, writer):
    writer.write(ok((await read_head(reader)).partition(b" HTTP")[0]))


async def http2(reader, writer):
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    peer.initiate_connection()
    while data := await reader.read(65536):
        for event in peer.receive_data(data):
            if isinstance(event, h2.events.StreamEnded):
                peer.send_headers(event.stream_id, [(":status", "200")])
                peer.send_data(event.stream_id, b"stream %d" % event.stream_id, end_stream=True)
        writer.write(peer.data_to_send())


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_http2(rig, scheme):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    context.set_alpn_protocols(["h2"])
    port = await rig.serve(http2, ssl=context if scheme == "https" else None)
    connection = await rig.open(url=f"{scheme}://127.0.0.1:{port}", http2=True, **HTTPX).connect()
    assert [(await send(connection, b"POST", body=b"{}")).body for _ in range(2)] == [
        b"stream 1",
        b"stream 3",
    ]


async def test_http2_falls_back_where_the_server_lacks_it(rig):
    assert (await send(await rig.connect(echo_request_line, http2=True, **HTTPX))).body == b"GET /"


async def test_the_plans_proxy_is_used_and_the_environments_is_not(rig, monkeypatch):
    url = f"http://127.0.0.1:{await rig.serve(saying(ok(b'direct')))}"
    proxy = f"http://127.0.0.1:{await rig.serve(echo_request_line)}"
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    assert (await send(await rig.open(url=url, **HTTPX).connect())).body == b"direct"
    response = await send(await rig.open(url=url, proxy=proxy, **HTTPX).connect(), target=b"/a?b=%20")
    assert response.body == f"GET {url}/a?b=%20".encode()


async def test_a_proxy_must_speak_http(rig):
    with pytest.raises(UsageError, match=r"target\.proxy must start with http"):
        rig.open(url="http://service.test", proxy="socks5://proxy.test", **HTTPX)


async def test_dots_in_a_path_do_not_lead_elsewhere(rig):
    response = await send(await rig.connect(echo_request_line, **HTTPX), target=b"/users/../a%2Fb?c=/..")
    assert response.body == b"GET /users/%2E%2E/a%2Fb?c=/.."


async def test_a_request_aborted_while_held_never_left(rig):
    connection = await rig.connect(saying(), **HTTPX)
    done = send(connection, held=True)
    connection.abort()
    assert ((await done).problem, (await done).sent) == ("aborted", False)
