"""A project tracker whose OpenAPI file says too little, with a customer's records in every table."""

import itertools
import json
import re
from collections import defaultdict

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from tests.support.descriptions import TEXT, description, operation, record

FILE = record("file", file={"type": "string", "format": "binary"})
ROUTES = {
    "POST /projects": operation(record("name")),
    "GET /projects": None,
    "GET /projects/{project_id}": None,
    "DELETE /projects/{project_id}": None,
    "GET /projects/{project_id}/members": None,
    # A task is addressed by its number within the project, which its first id happens to equal.
    "POST /projects/{project_id}/tasks": operation(record("title", body=TEXT, colour=TEXT)),
    "GET /projects/{project_id}/tasks": None,
    "GET /projects/{project_id}/tasks/{task}": None,
    "PATCH /projects/{project_id}/tasks/{task}": operation(record(body=TEXT)),
    "PUT /projects/{project_id}/tasks/{task}": operation(record("body")),
    "DELETE /projects/{project_id}/tasks/{task}": None,
    "POST /projects/{project_id}/files": operation(FILE, media="multipart/form-data"),
    "GET /projects/{project_id}/files": None,
    "GET /files/{file_id}": None,
    "DELETE /files/{file_id}": None,
    "POST /notes.create": operation(record("text")),
    "POST /notes.info": operation(record("id")),
    "POST /notes.delete": operation(record("id")),
    "GET /search": operation(query=["q!"]),
    "POST /tickets": operation(record("text", "queue_id")),
    "GET /tickets/{id}": None,
    "DELETE /tickets/{id}": None,
    "GET /health": None,
}
UNASKED = {
    "DELETE /projects": None,
    "POST /projects/bulk-delete": operation(record("ids", ids={"type": "array", "items": TEXT})),
    "POST /projects/{project_id}/export": None,
    "POST /logs": operation(record("text")),
    "GET /logs": None,
    "GET /admin/projects": None,
    "GET /logout": None,
    "POST /webhooks": operation(record("name")),
    "GET /webhooks/{id}": None,
    "DELETE /webhooks/{id}": None,
}
UNLISTED = dict.fromkeys(("GET /recent", "GET /tickets"))  # not in the file; the first lists projects
DESCRIPTION = description(ROUTES | UNASKED)
PLAN = """
[target]
url = "${URL}"
headers = { Authorization = "Bearer {token}" }
isolates = ["tenant"]
openapi = "api.json"

[identities]
accounts = [
  { tenant = "acme", user = "ann", token = "key-of-ann" },
  { tenant = "zenith", user = "bob", token = "key-of-bob" },
]

[consistency]
attempts = 2
interval = "1ms"
"""


class Tracker:
    """`open_routes` answer any caller as if it were the owner, and `closed_routes` refuse everyone."""

    def __init__(
        self,
        open_routes=(),
        closed_routes=(),
        upserts=False,
        locales=(),
        ends_in_404=False,
        tickets_need="text",
    ):
        self.open_routes, self.closed_routes = open_routes, closed_routes
        self.upserts = upserts  # a project keeps one task of each colour
        self.ends_in_404 = ends_in_404  # for the page after the last
        self.tickets_need = tickets_need
        self.heard, self.on_route = [], {}
        self.is_indexed = lambda row: True
        self.tables = defaultdict(dict)
        self._ids = defaultdict(lambda: itertools.count(1))
        for table, owner in itertools.product(("projects", "files", "notes", "tickets"), ("ann", "bob")):
            self.add(table, owner, {"name": "Quarterly figures", "text": "Call the auditors"})
        for locale in locales:
            self.add("projects", "ann", {"name": "Welcome", "locale": locale})
        self.original = json.dumps(self.tables)

    @property
    def is_as_it_was(self):
        return json.dumps({name: rows for name, rows in self.tables.items() if rows}) == self.original

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        said = f"{request.method} {request.url.path}"
        patterns = {route: re.sub(r"\{\w+\}", r"(\\d+)", route) for route in ROUTES | UNASKED | UNLISTED}
        found = ((route, re.fullmatch(pattern, said)) for route, pattern in patterns.items())
        route, match = next((each for each in found if each[1]), ("", None))
        self.heard.append(route)
        self.on_route.pop(route, lambda: None)()
        caller = request.headers.get("authorization", "").removeprefix("Bearer key-of-")
        body = (await request.body()).decode()
        try:
            if caller not in ("ann", "bob"):
                response = Response(status_code=401)
            elif route in self.closed_routes:
                response = Response(status_code=403)
            else:
                response = self._answer(route, caller, list(map(int, match.groups())), body, request)
                response = self._page(response, request.query_params)
        except (KeyError, AttributeError):
            response = Response(status_code=404)
        except (ValueError, TypeError):
            response = Response(status_code=400)
        await (response if isinstance(response, Response) else JSONResponse(response))(scope, receive, send)

    def _answer(self, route, caller, ids, body, request):
        method, path = route.split()
        parts = re.findall(r"[a-z]+", re.sub(r"\{\w+\}", "", path))
        if route == "GET /search":
            rows = [
                row
                for table in ("projects", "tasks", "notes")
                for row in self._rows(route, table, caller).values()
            ]
            rows = [] if "include_old" in request.query_params else filter(self.is_indexed, rows)
            return {"hits": [row for row in rows if request.query_params["q"] in json.dumps(row)]}
        if route == "GET /recent":
            return list(self._rows(route, "projects", caller).values())[::-1]
        if parts[0] == "notes":
            fields = json.loads(body)
            ids = [int(fields["id"])] if "id" in fields else []
            return {
                "data": self._plain(
                    route,
                    {"info": "GET", "delete": "DELETE"}.get(parts[1], "POST"),
                    "notes",
                    caller,
                    ids,
                    body,
                )
            }
        if len(parts) == 1 and parts[0] in ("projects", "files", "tickets"):
            return self._plain(route, method, parts[0], caller, ids, body)
        if parts[0] != "projects" or not ids:
            return {"ok": True}
        project = self._rows(route, "projects", caller)[ids[0]]
        if parts[1] == "files" and method == "GET":
            files = (row for row in self.tables["files"].values() if row.get("project") == project["id"])
            return [{"id": row["id"], "name": row["name"]} for row in files]
        if parts[1] == "files":
            name, text = re.search(r'filename="(.*?)".*?\r\n\r\n(.*?)\r\n', body, re.DOTALL).groups()
            row = self.add("files", caller, {"name": name, "text": text, "project": project["id"]})
            return Response(status_code=201, headers={"Location": f"/files/{row['id']}"})
        if parts[1] == "tasks":
            return self._task(method, project, ids[1:], body)
        return [{"login": project["owner"]}] if parts[1] == "members" else project

    def _page(self, rows, query):
        """One row to a page, where the request names a page."""
        if query.keys().isdisjoint(("page", "offset")):
            return rows
        start = int(query["offset"]) if "offset" in query else int(query["page"]) - 1
        return Response(status_code=404) if self.ends_in_404 and start >= len(rows) else rows[start:][:1]

    def _plain(self, route, method, table, caller, ids, body):
        rows = self._rows(route, table, caller)
        if method == "POST":
            fields = json.loads(body)
            if table == "tickets" and self.tickets_need not in fields:
                return JSONResponse({self.tickets_need: ["This field is required."]}, 400)
            for row in rows.values() if "locale" in fields else ():  # it keeps one for each locale
                if row.get("locale") == fields["locale"]:
                    row.update(fields)
                    return row
            return self.add(table, caller, fields)
        if not ids:
            return list(rows.values())
        row = rows[ids[0]]
        if method == "DELETE":
            del self.tables[table][row["id"]]
            return {}
        return PlainTextResponse(row["text"]) if table == "files" else row

    def _task(self, method, project, numbers, body):
        tasks = {
            row["number"]: row for row in self.tables["tasks"].values() if row["project"] == project["id"]
        }
        if method == "POST":
            fields = json.loads(body)
            if "colour" not in fields:
                return JSONResponse({"error": "Colour must be given"}, 422)
            for task in tasks.values() if self.upserts else ():
                task.update(fields)
                return task
            place = {"number": next(self._ids[project["id"]]), "project": project["id"]}
            return self.add("tasks", project["owner"], fields | place)
        if not numbers:
            return list(tasks.values())
        task = tasks[numbers[0]]
        if method == "DELETE":
            del self.tables["tasks"][task["id"]]
            return {}
        task |= {} if method == "GET" else {"body": json.loads(body)["body"]}
        return task

    def _rows(self, route, table, caller):
        rows = self.tables[table].items()
        return {key: row for key, row in rows if row["owner"] == caller or route in self.open_routes}

    def add(self, table, owner, fields):
        number = next(self._ids[table])
        row = self.tables[table][number] = {**fields, "id": number, "owner": owner}
        return row
