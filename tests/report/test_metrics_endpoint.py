import socket
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from http.client import HTTPConnection

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.report.metrics import MetricsEndpoint
from tenantbleed.report.metrics import endpoint as metrics_endpoint
from tests.support.ports import free_port
from tests.support.watching import add_leaks, eventually, new_state, total

PROMETHEUS = {"User-Agent": "Prometheus/2", "X-Prometheus-Scrape-Timeout-Seconds": "10"}


@pytest.fixture(autouse=True)
def no_needless_wait(monkeypatch):
    monkeypatch.setattr(metrics_endpoint, "SHORTEST_WAIT", 0.0)


def get(port, headers=None, path="/metrics", host="127.0.0.1"):
    connection = HTTPConnection(host, port, timeout=20)
    try:
        connection.request("GET", path, headers=headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def leaks(port, headers=None):
    return total(get(port, headers)[1], "leaks_total")


@pytest.mark.parametrize("form", [":{}", "127.0.0.1:{}", " localhost:{} "])
def test_it_serves_the_latest_update_on_loopback_and_frees_its_port(form, monkeypatch):
    monkeypatch.setattr(metrics_endpoint, "LONGEST_WAIT", 0.0)
    state, port = new_state(), free_port()
    endpoint = MetricsEndpoint(form.format(port), state)
    with socket.create_connection(("127.0.0.1", port)):  # a silent client holds up nothing
        add_leaks(state)
        assert leaks(port) == 0
        endpoint.update(state)
        assert leaks(port) == 1
        assert get(port, path="/other")[0] == 404
        assert endpoint._server.server_address[0] == "127.0.0.1"
        endpoint.close(state)
    socket.create_server(("127.0.0.1", port)).close()


def test_it_serves_ipv6(monkeypatch):
    monkeypatch.setattr(metrics_endpoint, "LONGEST_WAIT", 0.0)
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
            port = listener.getsockname()[1]
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    endpoint = MetricsEndpoint(f"[::1]:{port}", new_state())
    assert get(port, host="::1")[0] == 200
    endpoint.close(new_state())


@pytest.mark.parametrize("address", ["", "9464", "localhost", ":0", ":65536", ":x", "::1:80", "http://a:80"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UsageError, match="give HOST:PORT"):
        MetricsEndpoint(address, new_state())


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="in use"):
        MetricsEndpoint(f":{taken.getsockname()[1]}", new_state())


def test_close_waits_for_prometheus_even_if_another_reads_first(capsys):
    state, port = new_state(), free_port()
    endpoint = MetricsEndpoint(f":{port}", state)
    assert leaks(port, PROMETHEUS) == 0
    eventually(lambda: endpoint._scrapers)
    add_leaks(state)
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(endpoint.close, state)
        eventually(lambda: leaks(port) == 1)
        assert not wait([closing], timeout=0.3).done
        assert leaks(port, PROMETHEUS) == 1
        closing.result(timeout=20)
    assert "for a last scrape" in capsys.readouterr().err


def test_a_first_scrape_during_the_wait_gets_the_last_values_and_ends_it(monkeypatch):
    monkeypatch.setattr(metrics_endpoint, "SHORTEST_WAIT", 60.0)
    state, port = new_state(), free_port()
    endpoint = MetricsEndpoint(f":{port}", state)
    add_leaks(state)
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(endpoint.close, state)
        eventually(lambda: endpoint._last)
        assert leaks(port, PROMETHEUS) == 1
        closing.result(timeout=20)


@pytest.mark.parametrize(
    ("visits", "is_prometheus", "deadline"),
    [
        ([], False, 1003),
        ([990], False, 1003),
        ([990], True, 1066),
        ([980, 996], True, 1017),
        ([100, 116], True, 1003),  # it stopped coming long ago
        ([399, 999], True, 1075),
    ],
)
def test_the_wait_follows_the_observed_interval(monkeypatch, visits, is_prometheus, deadline):
    monkeypatch.setattr(metrics_endpoint, "SHORTEST_WAIT", 3.0)
    scrapers = [metrics_endpoint._Scraper(is_prometheus, deque(visits))] if visits else []
    assert metrics_endpoint._deadline(scrapers, 1000) == deadline
