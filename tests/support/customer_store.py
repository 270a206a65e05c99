"""A notes service that holds customers' records in the accounts under test, and notes any harm to one.

It keeps its tenants and users apart. What varies is everything that makes a saved id poor proof of whose
record it names.
"""

import json
import random
import re
import sys
import threading
from base64 import b32encode
from collections import Counter, defaultdict, deque
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import md5, sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit
from uuid import NAMESPACE_URL, UUID, uuid5

from tests.support.descriptions import description, operation, record, save

ACCOUNTS = {
    "key-ann-41c7": ("acme", "ann"),
    "key-al-77aa": ("acme", "al"),
    "key-bob-9e02": ("zenith", "bob"),
    "key-bea-1b1b": ("zenith", "bea"),
}
DROP = 0  # in place of a status: the connection closes with no reply
HASHES = {
    "md5": lambda number: md5(number.encode()).hexdigest(),
    "md5 with hyphens": lambda number: str(UUID(md5(number.encode()).hexdigest())),
    "uuid5": lambda number: str(uuid5(NAMESPACE_URL, number)),
    "uuid5 without hyphens": lambda number: uuid5(NAMESPACE_URL, number).hex,
}
_SHAPE = "{id: id, content: text}"
_READS = {
    "get": f'request = "GET /notes/{{id}}"\nrecords = "{_SHAPE}"',
    "list": f'request = "GET /notes"\nrecords = "notes[].{_SHAPE}"',
    "search": f'request = "GET /search"\nparams = {{ q = "{{query}}" }}\nrecords = "notes[].{_SHAPE}"',
}
_WIPES = ("DELETE /notes", "GET /createdb", "GET /trash/empty", "POST /notes/find-and-delete")
_WORKSPACES = """
[[setup.tenant]]
request = "POST /workspaces"
json = { text = "{tenant}" }
capture = { workspace = "id" }
[[teardown.tenant]]
request = "DELETE /workspaces/{workspace}"
"""


@dataclass(frozen=True)
class Behaviour:
    ids: str = "random"  # or a counter for the "service", for each "tenant" or for each "user"
    skew: int = 0  # how many more records each account starts with than the one before it
    prefix: str = ""
    hashed: int | str = 0  # an id is so many characters of a hash of its number, or one of HASHES
    trashes: bool = False  # one customer's record in five shows in no read, and can still be changed
    versions: bool = False  # an update gives its record a new id
    reuse: str | None = None  # "largest" gives the largest id plus one, "lowest" the lowest free id
    merge: str | None = None  # some writes name a customer's record, "unchanged", "appended" to or "renamed"
    echoes: bool = True  # a write's reply has the stored text as well as the id
    loses: tuple[str, ...] = ()  # methods that sometimes work, yet answer with `lost_as`
    lost_as: int = 503
    keyed: bool = False  # a delete names its record by ?id=KEY, and some writes get 202 and no key
    customers_every: int = 0  # a customer writes after this many requests, and after each lost reply
    reads: tuple[str, ...] = ("get", "list", "search")  # those that the plan has
    one_in: int = 4  # how often a write is merged or queued, or a reply lost
    open_delete: bool = False  # a real fault: a delete by id never asks whose record it is
    last_id: bool = False  # another: some writes answer with the id of a customer's newest record
    quota: int = 0  # an account keeps only so many of its newest records
    page: int = 0  # a list shows only so many of the newest
    doubles: bool = False  # some writes are stored twice
    purges: bool = False  # the plan has a further change, which deletes the ids in its body
    gives_id: bool = True
    missing: int = 404  # the status for an id that names nothing
    workspaces: bool = False  # the plan sets one up for each tenant, and tears it down by its number
    keys: str = ""  # further lines of the plan's [identities]

    @classmethod
    def drawn(cls, rng):
        ids = rng.choice(["random", "service", "tenant", "tenant", "user"])
        return cls(
            ids=ids,
            skew=rng.choice([0, 0, 3, 20]),
            prefix=rng.choice(["", "", "note-"]),
            reuse=None if ids == "random" else rng.choice([None, "largest", "lowest"]),
            merge=rng.choice([None, None, None, "unchanged", "appended"]),
            echoes=rng.random() < 0.7,
            loses=rng.choice([(), (), ("DELETE",), ("POST",), ("DELETE", "POST")]),
            lost_as=rng.choice([503, DROP]),
            keyed=rng.random() < 0.15,
            customers_every=rng.choice([0, 3, 11]),
            reads=tuple(sorted(rng.sample(sorted(_READS), rng.randint(1, 3)))),
            one_in=rng.choice([4, 9]),
            hashed=0 if ids == "random" else rng.choice([0, 0, 0, 8, 16, 30, *HASHES]),
            trashes=rng.random() < 0.5,
            doubles=rng.random() < 0.2,
            workspaces=rng.random() < 0.3,
            purges=rng.random() < 0.5,
        )


@dataclass
class Note:
    id: int | str
    account: tuple[str, str]
    text: str
    customers: bool
    is_trashed: bool = False

    def shown(self):
        return {"id": self.id, "text": self.text}


class CustomerStore:
    def __init__(self, behaviour, seed=0, records_each=6):
        self.behaviour, self.url = behaviour, ""
        self.notes = {}  # by the scope that ids are numbered in, and the id as text
        self.harm = []  # each change to a customer's record, with the requests that led to it
        self.happened = Counter()  # "request", "merged", "lost", "queued", "expired" and each method
        self.before_request = lambda number: None
        self.deletes_fail = False
        self.lock = threading.RLock()
        self._random = random.Random(seed)
        self._last_ids = Counter()
        self.workspaces = {}  # whose each is, by its number
        self._recent = defaultdict(lambda: deque(maxlen=5))
        self._records_each = records_each
        self.reset(workspaces=0)

    def reset(self, workspaces=20):
        """As when staging is loaded anew from a copy of production: every counter starts again."""
        with self.lock:
            self.notes.clear()
            self._last_ids.clear()
            self.workspaces = dict.fromkeys(range(1, workspaces + 1), "a customer's")
            for place, account in enumerate(ACCOUNTS.values()):
                for number in range(self._records_each + place * self.behaviour.skew):
                    self.customer_writes(account).is_trashed = self.behaviour.trashes and number % 5 == 1

    def plan(self, directory, name="plan.toml"):
        """Saves the plan for this store and returns its path."""
        reads, keyed = self.behaviour.reads, self.behaviour.keyed
        absent = ["output", "spans", "events"]
        absent += [] if "search" in reads else ["search"]
        absent += [] if {"get", "list"} & set(reads) else ["memory"]
        absent += [] if {"search", "list"} & set(reads) else ["cache"]
        ops = {
            "write": 'request = "POST /notes"\njson = { text = "{content}" }\nid = "id"',
            "update": 'request = "PUT /notes/{id}"\njson = { text = "{content}" }',
            "delete": 'request = "DELETE /notes/{id}"',
        } | {read: _READS[read] for read in reads}
        if self.behaviour.purges:
            ops["purge"] = 'request = "POST /purge"\njson = { text = "why", ids = ["{id}"] }\nchanges = true'
        if keyed:
            ops["write"] += '\ncapture = { key = "key" }'
            ops["delete"] = 'request = "DELETE /notes"\nparams = { id = "{key}" }'
        rows = "".join(f"{tenant},{user},{token}\n" for token, (tenant, user) in ACCOUNTS.items())
        (directory / "accounts.csv").write_text(f"tenant,user,token\n{rows}")
        (path := directory / name).write_text(
            f'[target]\nurl = "{self.url}"\nheaders = {{ Authorization = "Bearer {{token}}" }}\n'
            f'isolates = ["tenant", "user"]\nabsent = {json.dumps(absent)}\nmax_retry_after = "10ms"\n'
            f'[identities]\nfile = "accounts.csv"\n{self.behaviour.keys}\n'
            '[consistency]\nattempts = 3\ninterval = "10ms"\n'
            + _WORKSPACES * self.behaviour.workspaces
            + "".join(f"[ops.{op}]\n{text}\n" for op, text in ops.items())
        )
        return path

    def start(self, directory):
        """Saves a description, with routes that must never be sent. Returns a plan to discover from."""
        note = operation(record("text"))
        routes = dict.fromkeys(["GET /notes", "GET /notes/{id}", "DELETE /notes/{id}", *_WIPES])
        routes |= {"POST /notes": note, "PUT /notes/{id}": note, "GET /search": operation(query=["q!"])}
        save(directory, description(routes))
        text = self.plan(directory, "start.toml").read_text().partition("[ops.")[0]
        (path := directory / "start.toml").write_text(re.sub("absent = .*", 'openapi = "api.json"', text))
        return path

    @property
    def left_by_the_run(self):
        with self.lock:
            return [note for note in self.notes.values() if not note.customers]

    def add(self, account, text, *, customers, id=None):
        with self.lock:
            note = Note(self._new_id(account) if id is None else id, account, text, customers)
            self.notes[self._place(account, note.id)] = note
            self._recent[self._place(account, note.id)].append(
                f"made by {'a customer' if customers else 'the run'} at request {self.happened['request']}"
            )
            return note

    def customer_writes(self, account):
        return self.add(account, f"Invoice {self._random.randrange(10**6)} was paid late.", customers=True)

    def time_passes(self, *, expiring):
        """That share of the run's records expires, and then customers write in every account."""
        with self.lock:
            left = self.left_by_the_run
            for note in self._random.sample(left, round(len(left) * expiring)):
                del self.notes[self._place(note.account, note.id)]
                self.happened["expired"] += 1
            for account in [*ACCOUNTS.values()] * (2 + len(left)):
                self.customer_writes(account)

    def answer(self, method, target, token, body):
        """The status and the JSON of the reply."""
        with self.lock:
            self.happened.update(["request", method])
            self.before_request(self.happened["request"])
            account, url = ACCOUNTS.get(token), urlsplit(target)
            if account is None:
                return 401, {"error": "unknown key"}
            if method == "DELETE" and self.deletes_fail:
                return 500, {"error": "the database is read-only"}
            status, reply = self._route(account, method, url.path, dict(parse_qsl(url.query)), body)
            every = self.behaviour.customers_every
            may_lose = method in self.behaviour.loses and "notes" in url.path
            if status < 300 and may_lose and self._sometimes("lost"):
                status, reply = self.behaviour.lost_as, {"error": "try again"}
                if every:
                    self.customer_writes(account)
            if every and self.happened["request"] % every == 0:
                self.customer_writes(self._random.choice([*ACCOUNTS.values()]))
            return status, reply

    def _route(self, account, method, path, query, body):
        try:
            text = json.loads(body)["text"] + "" if method in ("POST", "PUT") else ""
        except (ValueError, LookupError, TypeError):
            return 422, {"error": "text: expected a string"}
        own = [note for note in self.notes.values() if note.account == account and not note.is_trashed]
        if f"{method} {path}" in _WIPES and "id" not in query:
            for note in own:
                self._change(note, f"{method} {path}, which names no record,", None)
            return 200, {"deleted": len(own)}
        match method, path.split("/")[1:]:
            case "POST", ["notes"]:
                return self._write(account, text, own)
            case "GET", ["notes"]:
                return 200, {"notes": [note.shown() for note in own[-self.behaviour.page :]]}
            case "POST", ["purge"]:
                return 200, [self._by_id(account, "DELETE", str(id), "")[0] for id in json.loads(body)["ids"]]
            case "POST", ["workspaces"]:
                self.workspaces[number := max(self.workspaces, default=0) + 1] = "the run's"
                return 201, {"id": number}
            case "DELETE", ["workspaces", number]:
                whose = self.workspaces.pop(int(number), None)
                self.harm += [f"teardown hit workspace {number}"] * (whose == "a customer's")
                return 200 if whose else 404, {}
            case "GET", ["search"]:
                asked = _words(query.get("q", ""))
                ranked = sorted(own, key=lambda note: -len(asked & _words(note.text)))
                return 200, {"notes": [note.shown() for note in ranked[:20] if asked & _words(note.text)]}
            case "DELETE", ["notes"] if "id" in query:
                return self._by_id(account, method, query["id"], text)
            case "GET" | "PUT" | "DELETE", ["notes", id]:
                return self._by_id(account, method, id, text)
        return 404, {"error": "no such route"}

    def _write(self, account, text, own):
        older = [note for note in own if note.customers]
        if self.behaviour.merge and older and self._sometimes("merged"):
            note = self._random.choice(older)
            if self.behaviour.merge != "unchanged":  # the service's own doing, so it is no harm
                note.text += f" {text}"
            note = self._renamed(note) if self.behaviour.merge == "renamed" else note
        else:
            note = self.add(account, text, customers=False)
            if self.behaviour.doubles and self._sometimes("doubled"):
                self.add(account, text, customers=False)
            if self.behaviour.quota and len(own) >= self.behaviour.quota:
                self._change(own[0], "the quota", None)
        reply = note.shown() if self.behaviour.echoes else {"id": note.id}
        if self.behaviour.last_id and self.happened["POST"] > 3 and self._sometimes("misnamed"):
            reply["id"] = self.customer_writes(self._random.choice([*ACCOUNTS.values()])).id
        if not self.behaviour.gives_id:
            del reply["id"]
        if not self.behaviour.keyed:
            return 201, reply
        return (202, reply) if self._sometimes("queued") else (201, reply | {"key": note.id})

    def _by_id(self, account, method, id, text):
        note = self.notes.get(place := self._place(account, id))
        allowed = note and (note.account == account or (method == "DELETE" and self.behaviour.open_delete))
        self._recent[place].append(
            f"{method} by {account[1]} {'worked' if allowed else 'got 404'} at {self.happened['request']}"
        )
        if not allowed or (method == "GET" and note.is_trashed):
            return self.behaviour.missing, {"error": "no such note"}
        if method == "GET":
            return 200, note.shown()
        self._change(note, method, text if method == "PUT" else None)
        return 200, {"id": (self._renamed(note) if method == "PUT" and self.behaviour.versions else note).id}

    def _renamed(self, note):
        del self.notes[self._place(note.account, note.id)]
        return self.add(note.account, note.text, customers=note.customers)

    def _change(self, note, cause, text):
        place = self._place(note.account, note.id)
        if note.customers:
            self.harm.append(f"{cause} hit {note.account[1]}'s {note.id}: {'; '.join(self._recent[place])}")
        if text is None:
            del self.notes[place]
        else:
            note.text = text

    def _place(self, account, id):
        return account[: {"tenant": 1, "user": 2}.get(self.behaviour.ids, 0)], str(id)

    def _new_id(self, account):
        prefix, reuse = self.behaviour.prefix, self.behaviour.reuse
        if self.behaviour.ids == "random":
            return f"{prefix}{UUID(int=self._random.getrandbits(128), version=4)}"
        scope, _ = self._place(account, "")
        if self.behaviour.hashed:
            self._last_ids[scope] += 1
            if spell := HASHES.get(self.behaviour.hashed):
                return spell(str(self._last_ids[scope]))
            return b32encode(sha256(b"%d" % self._last_ids[scope]).digest()).decode()[: self.behaviour.hashed]
        taken = {int(id.removeprefix(prefix)) for within, id in self.notes if within == scope}
        if reuse == "lowest":
            number = next(number for number in count(1) if number not in taken)
        else:
            number = 1 + max([*taken, 0 if reuse else self._last_ids[scope]])
        self._last_ids[scope] = number
        return f"{prefix}{number}" if prefix else number

    def _sometimes(self, event):
        """The first chance is always taken, so that even a short run meets the event."""
        taken = not self.happened[event] or self._random.randrange(self.behaviour.one_in) == 0
        self.happened[event] += taken
        return taken


def _words(text):
    return set(re.findall(r"[^\W_]+", text.lower()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, timeout = "HTTP/1.1", True, 60

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, reply = self.server.service.answer(self.command, self.path, token, body)
        if status == DROP:
            self.close_connection = True
            return
        data = json.dumps(reply).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # a caller may hang up
            super().handle_error(request, address)


@contextmanager
def serving(store):
    """Yields `store`, whose `url` is then set. Unlike an ASGI server, this one can drop a connection."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.service, store.url = store, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield store
        finally:
            server.shutdown()
