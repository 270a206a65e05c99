import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.report.metrics import Pushgateway
from tenantbleed.report.metrics import push as metrics_push
from tests.support.ports import free_port
from tests.support.watching import add_leaks, eventually, new_state, total


class Recorder(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(self.server.status)
        self.server.pushes.append((self.path, self.headers["Authorization"], total(body, "leaks_total")))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.pushes, server.status, server.place = [], 200, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("form", "path", "authorization"),
    [
        ("{}", "/metrics/job/tenantbleed", None),
        ("http://{}/metrics/", "/metrics/job/tenantbleed", None),
        ("http://a:b@{}/gateway", "/gateway/metrics/job/tenantbleed", "Basic YTpi"),
        ("http://{}/metrics/job/nightly/branch/main", "/metrics/job/nightly/branch/main", None),
    ],
)
def test_it_pushes_at_the_start_and_the_end(gateway, capsys, form, path, authorization):
    state = new_state()
    pusher = Pushgateway(form.format(gateway.place), state)
    assert not pusher._thread.is_alive()
    pusher.update(state)
    eventually(lambda: gateway.pushes)
    add_leaks(state)
    pusher.close(state)
    assert (gateway.pushes[0], gateway.pushes[-1]) == ((path, authorization, 0), (path, authorization, 1))
    assert capsys.readouterr().err == ""


def test_an_outage_warns_once_without_the_password_and_pushes_go_on(gateway, capsys, monkeypatch):
    monkeypatch.setattr(metrics_push, "INTERVAL", 0.001)
    state, gateway.status = new_state(), 503
    pusher = Pushgateway(f"http://ci:hunter2@{gateway.place}", state)
    pusher.update(state)
    eventually(lambda: len(gateway.pushes) > 2)
    gateway.status = 200
    add_leaks(state)
    pusher.update(state)
    eventually(lambda: gateway.pushes[-1][2] == 1)
    pusher.close(state)
    assert capsys.readouterr().err == (
        f"warning: metrics did not reach the Pushgateway at {gateway.place}: it answered HTTP 503\n"
    )


def test_a_gateway_that_is_down_is_a_warning(capsys):
    Pushgateway(f"127.0.0.1:{free_port()}", new_state()).close(new_state())
    assert "the last metrics did not reach" in capsys.readouterr().err


def test_a_gateway_that_never_answers_does_not_hold_the_run(capsys, monkeypatch):
    monkeypatch.setattr(metrics_push, "TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pusher = Pushgateway(f"127.0.0.1:{silent.getsockname()[1]}", new_state())
        pusher.close(new_state())
        pusher._thread.join()
    assert "did not answer in time" in capsys.readouterr().err


@pytest.mark.parametrize(
    "url", ["", "ftp://u:hunter2@127.0.0.1", "127.0.0.1:x", "127.0.0.1:99999", "http://["]
)
def test_a_malformed_url_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="--pushgateway") as raised:
        Pushgateway(url, new_state())
    assert "hunter2" not in str(raised.value)
