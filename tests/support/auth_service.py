"""The bundled service behind logins of every kind, with expiry, CSRF, a rate limit and set-up endpoints.

The identity that the bundled service sees comes from the credentials, never from the client's headers.
"""

import base64
import secrets
import socket
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote_plus

import jwt
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse

from tenantbleed.demo import PLAN_PATH
from tenantbleed.demo.app import create_app

PASSWORD = "correct horse/battery+staple"
ADMIN_KEY = "admin-key-5c1d9e07"
JWT_KEY = "a-signing-key-of-at-least-32-bytes"

BEARER = '{ Authorization = "Bearer {token}", X-Session = "{session}" }'
# For each kind of login: the target's headers, and the rest of the plan.
LOGINS = {
    "request": (
        BEARER,
        f"""
[auth]
request = "POST /login"
form = {{ tenant = "{{tenant}}", user = "{{user}}", password = "{PASSWORD}" }}
capture = {{ token = "access_token", expires_in = "expires_in" }}
""",
    ),
    "oauth": (
        BEARER,
        f"""
[auth]
oauth = {{ token_url = "ISSUER/oauth/token", client_id = "{{tenant}}", client_secret = "{PASSWORD}", scope = "{{user}}" }}
""",  # noqa: E501
    ),
    "jwt": (
        BEARER,
        f"""
[auth]
jwt = {{ key = "{JWT_KEY}", claims = {{ org = "{{tenant}}", sub = "{{user}}" }} }}
""",
    ),
    "cookie": (
        '{ X-CSRF-Token = "{csrf}", X-Session = "{session}" }',
        f"""
[auth]
request = "POST /web/login"
before = [{{ request = "GET /web/login", capture = {{ csrf = "cookie:csrftoken" }} }}]
form = {{ tenant = "{{tenant}}", user = "{{user}}", password = "{PASSWORD}" }}
status = {{ ok = [303] }}
""",
    ),
}


def write_auth_plan(directory, url, kind="request", extra="", issuer=None):
    """Saves the bundled plan with a login of `kind`. `extra` TOML continues its [auth] table."""
    headers, auth = LOGINS[kind]
    lines = PLAN_PATH.read_text().replace("${TENANTBLEED_DEMO_URL}", url).splitlines()
    text = "\n".join(f"headers = {headers}" if line.startswith("headers") else line for line in lines)
    path = directory / "plan.toml"
    path.write_text(f"{text}\n{auth.replace('ISSUER', issuer or url)}{extra}")
    return path


class Seen(NamedTuple):
    line: str  # "POST /login"
    headers: dict[str, str]
    at: float


class AuthService:
    """The ASGI app. Tests may change its settings while it runs."""

    def __init__(self, faults=(), *, lifetime=300.0, login_interval=0.0, needs_accounts=False):
        self.url = ""
        self.lifetime = lifetime
        self.login_interval = login_interval  # a login sooner than this after the last gets a 429
        self.needs_accounts = needs_accounts  # only users made by POST /users can log in
        self.password = PASSWORD
        self.scripted = defaultdict(deque)  # by request line: responses to give before the real ones
        self.seen = deque(maxlen=10_000)
        self.issued = []  # every secret handed out
        self.accounts = set()
        self.things = {}  # id: (kind, tenant, user), made by POST /things/KIND
        self.unauthorized = self.throttled = 0
        self._grants = {}  # token or cookie: (tenant, user, expiry)
        self._last_login = float("-inf")
        self._inner = create_app(faults)

    def count(self, line):
        return sum(seen.line == line for seen in list(self.seen))

    def script(self, line, *statuses, headers=None, body="scripted"):
        self.scripted[line].extend(JSONResponse(body, status, headers) for status in statuses)

    def revoke(self):
        self._grants.clear()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        line = f"{request.method} {scope['path']}"
        self.seen.append(Seen(line, dict(request.headers), time.monotonic()))
        if self.scripted.get(line):
            answer = self.scripted[line].popleft()
        else:
            answer = await self._public(line, request) or self._private(line, request)
        await answer(scope, receive, send)

    async def _public(self, line, request):
        if line == "GET /healthz" or request.scope["path"].startswith("/admin/"):
            return self._inner
        if line == "GET /web/login":
            return self._with_csrf(JSONResponse({}))
        if line == "POST /users":
            account = await request.json()
            self.accounts.add((account["tenant"], account["user"]))
            return JSONResponse({"password": self.password}, 201)
        if line in ("POST /login", "POST /oauth/token", "POST /web/login"):
            return self._log_in(line, request, dict(parse_qsl((await request.body()).decode())))
        return None

    def _log_in(self, line, request, form):
        if time.monotonic() - self._last_login < self.login_interval:
            self.throttled += 1
            return JSONResponse({}, 429, {"Retry-After": "1"})
        self._last_login = time.monotonic()
        if line == "POST /web/login" and not _csrf_holds(request):
            return JSONResponse({}, 403)
        tenant, user, password = _oauth_client(request, form) or map(form.get, ("tenant", "user", "password"))
        if password != self.password or (self.needs_accounts and (tenant, user) not in self.accounts):
            return JSONResponse({"error": f"wrong password {password}"}, 401)
        token = self._secret()
        self._grants[token] = (tenant, user, time.monotonic() + self.lifetime)
        if line != "POST /web/login":
            return JSONResponse({"access_token": token, "expires_in": self.lifetime})
        response = self._with_csrf(JSONResponse({}, 303, {"Location": "/healthz"}))
        response.set_cookie("sid", token)
        return response

    def _private(self, line, request):
        who = self._identify(request)
        if who is None:
            self.unauthorized += 1
            return JSONResponse({}, 401)
        if "authorization" not in request.headers and request.method != "GET" and not _csrf_holds(request):
            return JSONResponse({}, 403)
        match request.method, request.scope["path"].split("/")[1:]:
            case "GET", ["whoami"]:
                return JSONResponse(list(who))
            case "POST", ["web", "rotate"]:
                return self._with_csrf(JSONResponse({}))
            case "POST", ["things", kind]:
                name = f"{kind}-{secrets.token_hex(4)}"
                self.things[name] = (kind, *who)
                return JSONResponse({"id": name, "key": self._secret()}, 201)
            case "DELETE", ["things", name]:
                return JSONResponse({}, 200 if self.things.pop(name, None) else 404)
        kept = [pair for pair in request.scope["headers"] if pair[0] not in (b"x-tenant", b"x-user")]
        request.scope["headers"] = [*kept, (b"x-tenant", who[0].encode()), (b"x-user", who[1].encode())]
        return self._inner

    def _identify(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("sid")
        if token == ADMIN_KEY:
            return "admin", "admin"
        if token in self._grants:
            tenant, user, expiry = self._grants[token]
            return (tenant, user) if time.monotonic() < expiry else None
        try:
            claims = jwt.decode(token or "", JWT_KEY, ["HS256"])
        except jwt.PyJWTError:
            return None
        return claims["org"], claims["sub"]

    def _secret(self):
        self.issued.append(secrets.token_hex(12))
        return self.issued[-1]

    def _with_csrf(self, response):
        response.set_cookie("csrftoken", self._secret())
        return response


IN_PROCESS = AuthService()  # for a plan's `asgi`


def _csrf_holds(request):
    return request.headers.get("x-csrf-token", "") == request.cookies.get("csrftoken")


def _oauth_client(request, form):
    """The client is the tenant, and the scope names the user."""
    if form.get("grant_type") != "client_credentials":
        return None
    if "client_id" in form:
        return form["client_id"], form.get("scope"), form.get("client_secret")
    pair = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
    client, _, secret = pair.partition(":")
    return unquote_plus(client), form.get("scope"), unquote_plus(secret)


@contextmanager
def serving(*faults, uvicorn_options=None, **settings):
    """Yields an AuthService that listens at its `url`, on a thread."""
    service = AuthService(faults, **settings)
    options = {"ws": "none", "lifespan": "off", "log_config": None, "access_log": False}
    config = uvicorn.Config(service, interface="asgi3", **options, **(uvicorn_options or {}))
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        service.url = f"{'https' if config.is_ssl else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=server.run, args=([listener.dup()],), daemon=True).start()
        try:
            yield service
        finally:
            server.should_exit = True
