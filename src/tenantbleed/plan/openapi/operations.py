"""Guesses what one operation sends, and where its reply has what a run reads."""

import json
import math
import re
from typing import Any
from urllib.parse import quote

from tenantbleed.plan.checks.syntax import header_name_fault, header_value_fault
from tenantbleed.plan.documents import Bare
from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.roles import CONTENT, QUERY, find_slot, last_name
from tenantbleed.plan.openapi.shapes import Shape, plain
from tenantbleed.plan.variables import as_literal

_IDENTITY = {
    "tenant": re.compile(r"(tenant|org|organi[sz]ation|workspace|team|company)(id|slug)?"),
    "user": re.compile(r"(user|owner)(id|name)?"),
    "session": re.compile(r"(session|thread|conversation)(id)?"),
}
_IDS = ("id", "uuid", "key", "ids")
_ANSWER = ("answer", "reply", "response", "output", "completion", *CONTENT)
_CURSOR = ("cursor", "pagetoken", "nexttoken", "after", "startingafter")
_NEXT = ("nextcursor", "nextpagetoken", "nexttoken", "cursor", "next")
_LIMIT = ("limit", "topk", "k", "pagesize", "perpage", "nresults", "maxresults")
_MAX_FIELDS = 200

Path = tuple[str | int, ...]


def path_text(text: str) -> str:
    return quote(text, safe="/:@!'()*+,;=%")


class OperationDraft:
    """`keys` is the operation's table, and `doubts` are the comments that go above it."""

    def __init__(self, api: Description, role: str, endpoint: Endpoint, *, credentials: bool) -> None:
        self._api, self._role, self._endpoint = api, role, endpoint
        # With credentials to stop it, a caller can be made to name the owner.
        self._owner = (
            "owner." if credentials and role in ("get", "list", "search", "update", "delete") else ""
        )
        self._changes = role in ("write", "update")
        wanted = CONTENT if self._changes else QUERY if role in ("search", "ask") else ()
        self._slot = find_slot(api, endpoint, wanted)
        self._fields = 0
        self.doubts: list[str] = []
        self._reply = list(api.schemas.walk(endpoint.reply, depth=4))
        self._reply_id = self._id_in_reply() if role == "write" else None
        self._next = self._find(_NEXT) if role == "list" else None
        self.keys: dict[str, Any] = {"request": f"{endpoint.method} {self._path()}"}
        self._add_inputs()
        self._add_outputs()

    def sends(self, placeholder: str) -> bool:
        return self._sends(self.keys, {f"{{{placeholder}}}", f"{{owner.{placeholder}}}"})

    def _sends(self, node: Any, spellings: set[str]) -> bool:
        if isinstance(node, dict | list):
            return any(self._sends(n, spellings) for n in (node.values() if isinstance(node, dict) else node))
        return isinstance(node, str) and any(re.search(rf"(?<![{{$]){re.escape(s)}", node) for s in spellings)

    def _identity(self, name: str, *, in_header: bool = False) -> str | None:
        found = next((kind for kind, pattern in _IDENTITY.items() if pattern.fullmatch(plain(name))), None)
        return found and f"{{{'' if in_header else self._owner}{found}}}"

    def _path(self) -> str:
        pieces = re.split(r"\{([^{}]*)\}", re.sub("^/+", "/", self._endpoint.path))
        for index, piece in enumerate(pieces):
            is_last = index == len(pieces) - 2 and pieces[-1] in ("", "/")
            if index % 2 == 0:
                pieces[index] = path_text(piece)
            elif is_last and self._role in ("write", "get", "update", "delete"):
                pieces[index] = "{id}"
            else:
                pieces[index] = self._identity(piece) or self._variable(piece)
        return "".join(pieces)

    def _variable(self, name: str) -> str:
        variable = "API_" + re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]", "_", name).upper()
        self.doubts.append(f"`{name}` is required; set {variable}, or capture it in a set-up request.")
        return f"${{{variable}}}"

    def _add_inputs(self) -> None:
        headers: dict[str, tuple[str, str]] = {}
        params: dict[str, Any] = {}
        for each in self._endpoint.parameters:
            shape = self._api.schemas.shape(each.schema)
            if each.place == "query":
                value = self._value(("query", (each.name,)), shape, each.required)
                params |= {} if value is None else {as_literal(each.name): value}
            elif each.place == "header" and not header_name_fault(each.name):
                value = self._identity(each.name, in_header=True)
                if value is None and each.required and each.name.lower() != "authorization":
                    value = str(self._filler(each.name, shape))
                if value and not header_value_fault(value):
                    headers[each.name.lower()] = (each.name, value)
        body = self._value(("body", ()), self._api.schemas.shape(self._endpoint.body), required=False)
        kind = "form" if self._endpoint.is_form and isinstance(body, dict) else "json"
        inputs = {"headers": dict(headers.values()), "params": params, kind: body}
        self.keys |= {name: value for name, value in inputs.items() if value}

    def _value(self, slot: tuple[str, Path], shape: Shape, required: bool) -> Any:
        """What to send in one field, or None to leave it out."""
        place, path = slot
        if slot == self._slot:
            return "{content}" if self._changes else "{query}"
        on_the_way = self._slot is not None and (self._slot[0], self._slot[1][: len(path)]) == slot
        self._fields += 1
        if not on_the_way:
            if len(path) > 4 or self._fields > _MAX_FIELDS:
                return None
            if path and (known := self._by_name(path, shape)) is not None:
                return known
            if path and not required:
                return None
        if shape.kind == "array":
            item = self._value((place, (*path, 0)), self._api.schemas.shape(shape.item), required)
            return None if item is None else [item]
        if shape.properties or shape.kind == "object" or not path:
            fields = {
                as_literal(name): self._value(
                    (place, (*path, name)), self._api.schemas.shape(inner), name in shape.required
                )
                for name, inner in shape.properties.items()
            }
            return {name: value for name, value in fields.items() if value is not None}
        return self._filler(str(next(part for part in (*reversed(path), "item") if part != 0)), shape)

    def _by_name(self, path: Path, shape: Shape) -> Any:
        name, role = last_name(path), self._role
        if name in ("embedding", "vector") and role in ("write", "update", "search"):
            return "{vector}"
        if shape.kind == "array":
            return None
        if role == "write" and name in ("metadata", "meta"):
            return "{metadata}"
        if shape.kind == "object":
            return None
        if role == "write" and name in _IDS and not self._reply_id:
            return "{id}"
        if name in _CURSOR and self._next:
            return "{cursor}"
        fixed = {
            "title": "{title}" if self._changes else None,
            "role": "user",
            **dict.fromkeys(("offset", "skip"), "{offset}" if role == "list" else None),
            **dict.fromkeys(_LIMIT, 20 if role in ("list", "search") else None),
        }
        return fixed.get(name) or self._identity(name)

    def _filler(self, name: str, shape: Shape) -> Any:
        example = shape.example
        if isinstance(example, str):
            return as_literal(example)
        value = example.value if isinstance(example, Bare) else None
        if value is not None and abs(value) < 2**53 and math.isfinite(value):
            return value
        if shape.kind in ("integer", "number", "boolean"):
            self.doubts.append(f"`{name}` is required, and its value here is made up.")
            return False if shape.kind == "boolean" else 1
        return self._variable(name)

    def _add_outputs(self) -> None:
        if self._role == "write" and not self.sends("id"):
            self._extract("id", self._reply_id, "id")
        elif self._role == "ask":
            if self._endpoint.streams:
                self.keys["stream"] = "sse"
            self._extract("text", self._find(_ANSWER), "text")
            self.keys["knows"] = ["prompt"]
            self.doubts.append('add "memory" or "history" to `knows` if answers draw on them.')
        elif self._role in ("get", "list", "search"):
            self._extract("records", self._records(), "@")
        if self._next and self.sends("cursor"):
            self._extract("next", self._next, "")

    def _extract(self, key: str, expression: str | None, fallback: str) -> None:
        if expression is None:
            self.doubts.append(f"the file does not show the reply; correct `{key}`.")
        self.keys[key] = as_literal(expression or fallback, template=False)

    def _find(self, names: tuple[str, ...]) -> str | None:
        scalars = [path for path, shape in self._reply if shape.kind not in ("object", "array")]
        fitting = [path for path in scalars if last_name(path) in names]
        best = min(fitting, key=lambda path: (len(path), names.index(last_name(path))), default=None)
        return None if best is None else _expression(best, "[0]")

    def _id_in_reply(self) -> str | None:
        resource = plain(self._endpoint.path.rstrip("/").rpartition("/")[2])
        singular = re.sub("ies$", "y", resource).removesuffix("s")
        return self._find((f"{singular}id", *_IDS))

    def _records(self) -> str | None:
        holders = []
        for path, shape in self._reply:
            inner = [
                name
                for name, node in list(shape.properties.items())[:50]
                if plain(name) in CONTENT and self._api.schemas.shape(node).kind == "string"
            ]
            if inner:
                holders.append((path, shape, min(inner, key=lambda name: CONTENT.index(plain(name)))))
        if not holders:
            return None
        # An envelope may have a `message` of its own, so a holder with an id is likelier to be the record.
        path, shape, content = min(holders, key=lambda holder: _id_field(holder[1]) is None)
        metadata = next((name for name in shape.properties if plain(name) in ("metadata", "meta")), None)
        fields = {"id": _id_field(shape), "content": content, "metadata": metadata}
        selection = ", ".join(f"{key}: {_identifier(name)}" for key, name in fields.items() if name)
        return f"{_expression(path, '[]')}.{{{selection}}}".removeprefix(".")


def _id_field(shape: Shape) -> str | None:
    exact = [name for name in shape.properties if plain(name) in _IDS]
    others = [
        name
        for name in shape.properties
        if plain(name).endswith("id") and not any(each.fullmatch(plain(name)) for each in _IDENTITY.values())
    ]
    return next(iter(exact + others), None)


def _identifier(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name, ensure_ascii=False)


def _expression(path: Path, each: str) -> str:
    return "".join(f".{_identifier(part)}" if isinstance(part, str) else each for part in path).removeprefix(
        "."
    )
