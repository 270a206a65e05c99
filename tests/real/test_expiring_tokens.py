"""Credentials that last two seconds, through whole runs with several workers."""

import base64
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from urllib.parse import quote, quote_plus

import httpx
import pytest

from tests.real import servers
from tests.support.auth_service import JWT_KEY, PASSWORD, AuthService, write_auth_plan
from tests.support.notes_service import on_thread

LIFETIME = 2
FEW_USERS = "\n[identities]\ntenants = 2\nusers = 2\n"
GET_TOKEN = """
import os, sys, urllib.parse, urllib.request
url, tenant, user = sys.argv[1:]
form = urllib.parse.urlencode({"tenant": tenant, "user": user, "password": os.environ["LOGIN_PASSWORD"]})
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(direct.open(f"{url}/login", form.encode()).read().decode())
"""


class Watched(AuthService):
    """Keeps each user's credentials as they arrive, minted ones too. It can echo them in every reply."""

    def __init__(self, *faults, echoes=""):
        super().__init__(faults, lifetime=LIFETIME)
        self.echoes = echoes  # a secret of the plan, to send back with them
        self.accepted = {}  # by tenant and user

    def _identify(self, request):
        if who := super()._identify(request):
            token = request.cookies.get("sid") or request.headers["authorization"].removeprefix("Bearer ")
            self.accepted.setdefault(who, set()).add(token)
        return who

    async def __call__(self, scope, receive, send):
        echo = b" ".join(value for name, value in scope["headers"] if name in (b"authorization", b"cookie"))
        field = b'{"echo":"%b %b",' % (echo, self.echoes.encode())

        async def echoing(message):
            if message["type"] == "http.response.start":
                kept = [pair for pair in message["headers"] if pair[0] != b"content-length"]
                message = message | {"headers": [*kept, (b"x-echo", echo)]}
            elif message["body"].startswith(b'{"') and len(echo) > 0:
                # Beside the text, so that the shortest excerpt of a leak would have it.
                body = message["body"].replace(b"access code", b"access code " + echo)
                message = message | {"body": field + body[1:]}
            await send(message)

        await super().__call__(scope, receive, echoing if self.echoes else send)

    def secrets(self):
        plain = {PASSWORD, JWT_KEY, *self.issued}.union(*self.accepted.values())
        spellings = (str, quote, quote_plus, lambda text: base64.b64encode(text.encode()).decode())
        return {spell(secret) for secret in plain for spell in spellings}


def plan_for(kind, directory, url, extra=""):
    plan = write_auth_plan(directory, url, "request" if kind == "command" else kind)
    text = plan.read_text().replace("claims =", f'lifetime = "{LIFETIME}s", claims =')
    if kind == "command":
        (directory / "get_token.py").write_text(GET_TOKEN)
        command = [sys.executable, "-S", "get_token.py", url, "{tenant}", "{user}"]
        text = f"{text.partition('[auth]')[0]}[auth]\ncommand = {command}\n"
        text += 'capture = { token = "access_token", expires_in = "expires_in" }\n'
    plan.write_text(text + FEW_USERS + extra)
    return plan


def watched_run(cli, plan, *flags):
    """The run, and all that it showed: output, each file, and its metrics as they changed."""
    address, scrapes = f"{servers.HOST}:{servers.free_port()}", []
    with ThreadPoolExecutor() as pool, httpx.Client(trust_env=False) as client:
        running = pool.submit(cli.run, plan, "--metrics", address, *flags, LOGIN_PASSWORD=PASSWORD)
        while not wait([running], timeout=0.5).done:
            with suppress(httpx.TransportError):
                scrapes.append(client.get(f"http://{address}/metrics").text)
    run = running.result()
    assert any("tenantbleed_requests_total{" in scrape for scrape in scrapes), run.output
    files = {path.name: path.read_text() for path in run.directory.rglob("*") if path.is_file()}
    return run, files | {"output": run.output, "metrics": "".join(scrapes)}


def assert_no_secret(service, shown):
    secrets = service.secrets()
    assert not {place for place, text in shown.items() if any(secret in text for secret in secrets)}


@pytest.mark.parametrize("kind", ["request", "oauth", "jwt", "cookie", "command"])
def test_expiry_causes_no_error_and_no_secret_shows(cli, tmp_path, kind):
    with on_thread(Watched()) as service:
        flags = ("--workers", "3", "--concurrency", "6", "--duration", "5s", "--scenario", "tenant-isolation")
        run, shown = watched_run(cli, plan_for(kind, tmp_path, service.url), *flags)
    assert (run.code, run.report["errors"], run.report["cleanup"]["remaining"]) == (0, {}, 0), run.output
    assert len(service.accepted) == 4 and min(map(len, service.accepted.values())) >= 3
    # Workers share each login: at most one for each user and second, and some to spare.
    assert max(map(len, service.accepted.values())) <= run.report["seconds"] + 3
    assert_no_secret(service, shown)


@pytest.mark.parametrize("kind", ["request", "jwt", "cookie"])
def test_raw_evidence_from_a_service_that_echoes_credentials_has_none(cli, tmp_path, kind):
    with on_thread(Watched("no-tenant-filter", echoes=JWT_KEY if kind == "jwt" else PASSWORD)) as service:
        plan = plan_for(kind, tmp_path, service.url, "[evidence]\nraw = true\n")
        flags = ("--workers", "2", "--duration", "2s", "--confirm", "2s", "--scenario", "tenant-isolation")
        run, shown = watched_run(cli, plan, *flags)
        shown["check"] = cli("check", plan).stdout
    assert "***" in str(run.finding("tenant-isolation:tenant-leak")["evidence"])
    assert "echo" in shown["check"]
    assert_no_secret(service, shown)
