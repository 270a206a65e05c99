"""A notes service with a web page and no OpenAPI file. tests/samples/notes-chromium.har was recorded on it.

To record again, with Chromium on PATH: uv run --with playwright python -m tests.support.recorded_service
"""

import json
import re
import shutil
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SAMPLE = Path(__file__).parents[1] / "samples" / "notes-chromium.har"
# What the recording holds that must reach neither a plan nor a service.
PERSONAL = ("quillon", "hunter-two", "tok-", "Biopsy", "Oncology", "sid-7781")

PAGE = """<!doctype html><link rel="icon" href="/static/icon.png"><button>Work</button><script>
document.querySelector("button").onclick = async () => {
  let headers = {};
  const call = async (method, path, body) => {
    const type = body instanceof FormData || !body ? {} : {"Content-Type": "application/json"};
    const sent = type["Content-Type"] ? JSON.stringify(body) : body;
    return (await fetch(path, {method, body: sent, headers: {...headers, ...type}})).json();
  };
  const login = await call("POST", "/api/login", {username: "quillon", password: "hunter-two"});
  headers = {Authorization: "Bearer " + login.token};
  await fetch(OTHER + "/collect", {method: "POST", mode: "no-cors", body: '{"event": "login"}'});
  await call("GET", "/api/users/quillon/folders");
  const folder = await call("POST", "/api/folders", {name: "Oncology"});
  const note = await call("POST", "/api/notes",
    {text: "Biopsy on Monday", folder_id: folder.id, visibility: "private", sharing: {}});
  await call("GET", "/api/notes/" + note.id);
  await call("GET", "/api/notes?q=Biopsy&limit=20");
  const form = new FormData();
  form.append("upload", new File(["Biopsy result"], "Oncology.txt"));
  await call("POST", "/api/files", form);
  await call("POST", "/api/index/query", {index: "note-" + note.id, query: "Biopsy"});
  await call("PATCH", "/api/notes/" + note.id, {text: "Biopsy on Friday"});
  await call("DELETE", "/api/notes/" + note.id);
  await call("DELETE", "/api/folders/" + folder.id);
  await call("POST", "/api/trash/empty");
  document.title = "done";
};
</script>"""


class Notes:
    """With `leaks`, the query of a note's index does not check whose note it is."""

    def __init__(self, leaks=False):
        self.leaks, self.rows, self.received = leaks, {}, []

    def answer(self, user, method, path, query, body):
        kind, _, key = path.removeprefix("/api/").partition("/")
        mine = {key: row for key, row in list(self.rows.items()) if row["owner"] == user}
        if kind == "login":
            return 200, {"token": f"tok-{body['username']}", "username": body["username"]}
        if not user:
            return 401, {}
        if kind == "trash":
            return 200, {}
        if kind == "index":
            row = (self.rows if self.leaks else mine).get(str(body.get("index")).removeprefix("note-"))
            return (200, {"hits": [row.get("text")]}) if row else (404, {})
        if method == "GET" and (kind == "users" or not key):
            rows = [row for row in mine.values() if row["kind"] == ("folders" if kind == "users" else kind)]
            return 200, [row for row in rows if query.get("q", "") in row.get("text", "")]
        if method == "POST" and not key and body.get("folder_id") in (None, *mine):
            row = body | {"id": str(uuid.uuid4()), "kind": kind, "owner": user}
            self.rows[row["id"]] = row
            return 201, row
        if key not in mine or mine[key]["kind"] != kind:
            return 404, {}
        if method == "PATCH":
            mine[key]["text"] = body.get("text", "")
        return 200, self.rows.pop(key, {}) if method == "DELETE" else mine[key]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def serve(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.notes.received.append(f"{self.requestline}\n{self.headers}{sent.decode()}")
        status, media, reply = 200, "text/html" if url.path == "/" else "image/png", PAGE
        if not re.fullmatch("/|/static/.*", url.path):
            user = self.headers.get("Authorization", "").removeprefix("Bearer ")
            body = json.loads(sent) if sent.startswith(b"{") else {}
            status, document = self.server.notes.answer(
                user, self.command, url.path, dict(parse_qsl(url.query)), body
            )
            media, reply = "application/json", json.dumps(document)
        self.send_response(status if url.path != "/collect" else 200)
        self.send_header("Content-Type", media)
        self.send_header("Content-Length", str(len(reply)))
        if url.path == "/api/login":
            self.send_header("Set-Cookie", "sid=sid-7781")
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(notes):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False) as server:
        server.notes, server.request_queue_size = notes, 256
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def record(**options):
    from playwright.sync_api import sync_playwright

    with serving(Notes()) as url, serving(Notes()) as other, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(**options)
        page = context.new_page()
        page.add_init_script(f"window.OTHER = {json.dumps(other)}")
        page.goto(url)
        page.click("button")
        page.wait_for_function("document.title == 'done'")
        context.close()


if __name__ == "__main__":
    record(record_har_path=SAMPLE)
