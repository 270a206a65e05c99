"""A service of folders and pages that holds customers' records too, and notes any harm to one.

Unless it is given a `fault`, it keeps every promise of its plan. What varies is how awkward it is about it.
"""

import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

ACCOUNTS = [
    ("acme", "ann", "member"),
    ("acme", "al", "member"),
    ("acme", "ada", "admin"),
    ("zenith", "bob", "member"),
    ("zenith", "bea", "member"),
    ("zenith", "ben", "admin"),
]
_SHAPE = "{id: id, content: text}"
_IN_FOLDER = "/folders/{folder.id}/pages"


@dataclass(frozen=True)
class Habits:
    ids: str = "random"  # or a counter for the "service", for each "tenant", or for each "parent"
    skew: int = 0  # how many more folders the second tenant starts with
    refusal: int = 404  # for a borrowed id; 200 gives an empty list where it can
    ignores: bool = False  # the folder of a page that is named by id, and the tenant in a path
    tenant_keys: bool = False  # a key is a tenant's, and may act as any of its users
    cascades: bool = True  # otherwise a folder must be empty to be deleted
    moves_in: int = 0  # a customer adds a page to one in this many of the run's folders
    hides: bool = False  # that page is private to another user, and shows only in the folder's count
    moves: bool = False  # a page's reply names its folder, and an update may name another
    reads: tuple[str, ...] = ("get", "list")  # of pages, in the plan
    fault: str = ""  # "open-list", "open-delete", "open-move" or "open-members"

    @classmethod
    def drawn(cls, rng):
        ids = rng.choice(["random", "service", "tenant", "tenant", "parent"])
        return cls(
            ids=ids,
            skew=rng.choice([0, 2, 20]),
            refusal=rng.choice([200, 403, 404, 422]),
            ignores=ids != "parent" and rng.random() < 0.5,
            tenant_keys=rng.random() < 0.25,
            cascades=rng.random() < 0.7,
            moves_in=rng.choice([0, 3]),
            reads=rng.choice([("get", "list"), ("get", "list"), ("list",)]),
            hides=rng.random() < 0.5,
        )


@dataclass(eq=False)
class Item:
    id: object
    tenant: str
    user: str
    title: str
    text: str
    folder: "Item | None" = None  # None for a folder
    is_shared: bool = True
    is_customers: bool = False

    def shown(self):
        return {"id": self.id, "title": self.title, "text": self.text}


class Refused(Exception):
    """Its argument is the status."""


class FolderStore:
    """Folders and shared pages are open to colleagues. Drafts are private pages, on the same routes."""

    def __init__(self, habits, seed=0):
        self.habits, self.url, self.requests = habits, "", 0
        self.items, self.harm = [], []
        self.before_request = lambda number: None
        self._rng, self._lock, self._counters = random.Random(seed), threading.Lock(), Counter()
        for tenant, user, _ in ACCOUNTS:
            for number in range(1 + habits.skew * (user == "bob")):
                folder = self._add(tenant, user, f"Plans of {user} {number}", "For next year", customers=True)
                for name in ("Budget", "Minutes", "Roadmap"):
                    self._add(
                        tenant, user, name, "Agreed on Monday", folder, name != "Budget", customers=True
                    )

    @property
    def left(self):
        """The run's records, but for the folders that a customer has moved into."""
        occupied = {item.folder for item in self.items if item.is_customers}
        return [item for item in self.items if not item.is_customers and item not in occupied]

    def plan(self, directory):
        by_tenant = self.habits.tenant_keys
        rows = [f"{t},{u},key-{t if by_tenant else u}-5d1e,{role}" for t, u, role in ACCOUNTS]
        (directory / "accounts.csv").write_text("\n".join(["tenant,user,token,role", *rows]))
        text = f"""
            [target]
            url = "{self.url}"
            headers = {{ Authorization = "Bearer {{token}}" }}
            isolates = ["tenant", "user"]
            [identities]
            file = "accounts.csv"
            [consistency]
            attempts = 2
            interval = "1ms"
            [roles.admin]
            crosses = ["user"]
            [resources.members]
            isolates = ["tenant"]
            ops.list.request = "GET /orgs/{{tenant}}/members"
            ops.catalogue.request = "GET /orgs/{{tenant}}/catalogue"
            ops.usage.request = "GET /orgs/{{tenant}}/usage"
            [resources.profile]
            ops.list.request = "GET /users/{{user}}"
        """
        text += _resource("folder", "/folders", ("get", "list"), shared=True)
        text += _resource("page", _IN_FOLDER, self.habits.reads, shared=True)
        text += _resource("draft", _IN_FOLDER, self.habits.reads, shared=False)
        if by_tenant:
            text = re.sub(r'(/(folders|orgs)[^"]*)"', r'\1?as={user}"', text)
        (path := directory / "plan.toml").write_text(text)
        return path

    def answer(self, method, target, token, body):
        with self._lock:
            self.requests += 1
            self.before_request(self.requests)
            url = urlsplit(target)
            path = url.path.split("/")[1:]
            try:
                sent = json.loads(body) if method in ("POST", "PUT") else {}
                caller = self._caller(token, dict(parse_qsl(url.query)).get("as"))
                return 200, self._route(method, path, caller, sent)
            except (ValueError, KeyError, TypeError):
                return 400, {"error": "bad request"}
            except Refused as refusal:
                if refusal.args[0] != 200:
                    return refusal.args[0], {"error": f"no access to {url.path}", "asked": path}
                is_list = method == "GET" and path[-1] in ("pages", "members")
                return (200, {"items": [], "asked": path[1], "state": "empty"}) if is_list else (404, {})

    def _caller(self, token, named):
        for tenant, user, role in ACCOUNTS:
            if token == f"key-{tenant if self.habits.tenant_keys else user}-5d1e" and named in (None, user):
                return tenant, user, role
        raise Refused(401)

    def _route(self, method, path, caller, sent):
        if path[0] == "orgs":
            return self._about_tenant(path[1], path[2], caller)
        if path[0] == "users":
            return self._profile(path[1], caller)
        folder, is_by_id = None, len(path) in (2, 4)
        is_open = self.habits.fault == {("GET", 3): "open-list", ("DELETE", 4): "open-delete"}.get(
            (method, len(path))
        )
        if len(path) > 2 and not (is_by_id and self.habits.ignores):
            folder = self._one(path[1], [item for item in self.items if not item.folder], caller, is_open)
        among = [i for i in self.items if (i.folder is folder if folder or len(path) < 3 else i.folder)]
        if is_by_id:
            refusal = 403 if self.habits.refusal == 403 else 404
            item = self._one(path[-1], among, caller, is_open, refusal)
            if self.habits.moves and "folder" in sent:
                self._move(item, str(sent["folder"]), caller)
            return self._by_id(method, item, sent)
        if method == "POST":
            return self._create(caller, folder, sent) | (
                {"folder": folder.id} if folder and self.habits.moves else {}
            )
        return {"items": [i.shown() for i in among if is_open or _may_see(caller, i)], "asked": path}

    def _one(self, id_, among, caller, is_open, refusal=None):
        named = [item for item in among if str(item.id) == id_]
        for item in sorted(named, key=lambda item: item.tenant != caller[0]):
            if is_open or _may_see(caller, item):
                return item
        raise Refused((refusal or self.habits.refusal) if named else 404)

    def _move(self, page, folder_id, caller):
        folders = [item for item in self.items if not item.folder]
        page.folder = self._one(folder_id, folders, caller, self.habits.fault == "open-move")
        if page.folder.is_customers:
            self.harm.append(f"PUT into {page.folder.title}")
        page.tenant = page.folder.tenant

    def _by_id(self, method, item, sent):
        inside = [each for each in self.items if each.folder is item] if method == "DELETE" else []
        if inside and not self.habits.cascades:
            raise Refused(409)
        if method == "PUT":
            item.text = _text(sent["text"])
        if method != "GET":
            self.harm += [f"{method} {each.title}" for each in (item, *inside) if each.is_customers]
        if method == "DELETE":
            self.items = [each for each in self.items if each is not item and each.folder is not item]
        return self._shown(item)

    def _create(self, caller, folder, sent):
        tenant, user, _ = caller
        title, text = _text(sent["title"]), _text(sent["text"])
        if any((item.tenant, item.title) == (tenant, title) for item in self.items):
            raise Refused(409)
        if folder and folder.is_customers:
            self.harm.append(f"POST into {folder.title}")
        item = self._add(tenant, user, title, text, folder, sent["shared"] is True)
        if not folder and self.habits.moves_in and not self._rng.randrange(self.habits.moves_in):
            filer, is_shared = ("mailroom", False) if self.habits.hides else (user, True)
            self._add(tenant, filer, "Invoice", "Filed in the wrong place", item, is_shared, customers=True)
        return self._shown(item)

    def _shown(self, item):
        inside = sum(each.folder is item for each in self.items)
        return item.shown() | ({"page_count": inside} if self.habits.hides and not item.folder else {})

    def _add(self, tenant, user, title, text, folder=None, shared=True, *, customers=False):
        scope = {"service": None, "tenant": tenant, "parent": folder or tenant}.get(self.habits.ids)
        self._counters[key := (scope, folder is None)] += 1
        is_random = self.habits.ids == "random"
        id_ = str(UUID(int=self._rng.getrandbits(128), version=4)) if is_random else self._counters[key]
        self.items.append(item := Item(id_, tenant, user, title, text, folder, shared, customers))
        return item

    def _about_tenant(self, named, topic, caller):
        tenant = caller[0] if self.habits.ignores else named
        if topic == "catalogue":  # the same for everyone, but for what it echoes
            plans = [{"name": name, "link": f"/orgs/{named}/buy/{name}"} for name in ("free", "team")]
            return {"title": f"Plans for {named}", "org": named, "plans": plans, "served": self.requests}
        if tenant != caller[0] and (topic, self.habits.fault) != ("members", "open-members"):
            raise Refused(self.habits.refusal)
        if topic == "usage":
            return {"org": named, "records": sum(item.tenant == tenant for item in self.items)}
        return {"items": [{"email": f"{u}@{t}.example", "role": r} for t, u, r in ACCOUNTS if t == tenant]}

    def _profile(self, named, caller):
        is_colleague = any((tenant, user) == (caller[0], named) for tenant, user, _ in ACCOUNTS)
        if named != caller[1] and not (is_colleague and (self.habits.tenant_keys or caller[2] == "admin")):
            raise Refused(self.habits.refusal)
        return {"name": named, "phone": f"+1 555 01{sum(named.encode()) % 100:02}"}


def _may_see(caller, item):
    tenant, user, role = caller
    is_admins = role == "admin" and item.user != "mailroom"
    return item.tenant == tenant and (item.is_shared or item.user == user or is_admins)


def _text(value):
    if not isinstance(value, str):
        raise TypeError
    return value


def _resource(name, path, reads, *, shared):
    requests = {
        "write": f'"POST {path}"\nid = "id"\n'
        f'json = {{ title = "{{title}}", text = "{{content}}", shared = {str(shared).lower()} }}',
        "get": f'"GET {path}/{{id}}"\nrecords = "{_SHAPE}"',
        "list": f'"GET {path}"\nrecords = "items[].{_SHAPE}"',
        "update": f'"PUT {path}/{{id}}"\njson = {{ text = "{{content}}" }}',
        "delete": f'"DELETE {path}/{{id}}"',
    }
    lines = [f"[resources.{name}]", 'isolates = ["tenant"]' * shared]
    for kind in ("write", *reads, "update", "delete"):
        lines += [f"[resources.{name}.ops.{kind}]", f"request = {requests[kind]}"]
    return "\n".join(["", *lines, ""])
