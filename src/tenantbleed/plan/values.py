"""Turns a parsed document into the schema's types, noting every value that does not fit."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from msgspec import inspect as types

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import Bare, as_number
from tenantbleed.plan.durations import parse_duration
from tenantbleed.plan.placeholders import TEMPLATE_KEYS
from tenantbleed.plan.problems import Key, Problems, suggest
from tenantbleed.plan.variables import Variable, expand

UNREAD: Any = object()

_DURATIONS = {"timeout", "interval", "lifetime", "duration", "confirm", "window", "p99", "max_retry_after"}
# The fields, of whichever table, whose text is filled with placeholders before it is sent.
_TEMPLATES = {
    *TEMPLATE_KEYS,
    *(
        "command",
        "claims",
        "slots",
        "wording",
        "token_url",
        "client_id",
        "client_secret",
        "scope",
        "audience",
    ),
}
_INT64 = range(-(2**63), 2**63)

# Reads a table whose keys in the file differ from the fields of its Struct.
Special = Callable[["Reader", dict[str, Any], Key], Any]


@cache
def _fields(cls: type) -> dict[str, types.Field]:
    info = types.type_info(cls)
    assert isinstance(info, types.StructType)
    return {field.encode_name: field for field in info.fields}


class Reader:
    """Each method gives the value, or notes a problem and gives UNREAD."""

    def __init__(
        self, problems: Problems, environ: Mapping[str, str], specials: dict[type, Special], *, parents: bool
    ) -> None:
        """`parents` says whether `{a.b}` is a placeholder."""
        self.problems = problems
        self.from_environment: list[tuple[Key, Variable]] = []
        self._environ = environ
        self._specials = specials
        self._parents = parents

    def refuse(self, key: Key, message: str) -> Any:
        self.problems.unread(key, message)
        return UNREAD

    def struct(
        self, cls: type, table: dict[str, Any], key: Key, *, extra: tuple[str, ...] = (), **given: Any
    ) -> Any:
        """Always gives a `cls`. The caller has dealt with the `extra` keys and the `given` fields."""
        fields = _fields(cls)
        values = dict(given)
        for name, raw in table.items():
            if name in extra:
                continue
            if name not in fields or name in given:
                self.problems.unknown((*key, name), [*(n for n in fields if n not in given), *extra])
            elif isinstance(raw, Bare) and raw.value is None and not fields[name].required:
                continue
            elif name in _DURATIONS:
                values[name] = self.duration(raw, (*key, name))
            else:
                values[name] = self.read(fields[name].type, raw, (*key, name), name in _TEMPLATES)
        values = {name: value for name, value in values.items() if value is not UNREAD}
        for name, field in fields.items():
            if field.required and name not in values:
                self.problems.missing((*key, name), f"Add {_describe(field.type, name)}.")
                values[name] = self._stand_in(field.type, (*key, name))
        return cls(**{fields[name].name: value for name, value in values.items()})

    def read(self, kind: types.Type, raw: Any, key: Key, template: bool = False) -> Any:
        if isinstance(kind, types.UnionType):
            options = [option for option in kind.types if not isinstance(option, types.NoneType)]
            fitting = [
                o
                for o in options
                if isinstance(o, types.DictType | types.StructType) == isinstance(raw, dict)
            ]
            kind = (fitting or options)[0]
        match kind:
            case types.AnyType():
                return self._anything(raw, key, template)
            case types.StructType(cls=cls) if isinstance(raw, dict):
                special = self._specials.get(cls)
                return special(self, raw, key) if special else self.struct(cls, raw, key)
            case types.DictType() if isinstance(raw, dict):
                return self._table(kind, raw, key, template)
            case types.VarTupleType(item_type=item_kind) if isinstance(raw, list):
                items = [self.read(item_kind, item, (*key, n), template) for n, item in enumerate(raw)]
                return tuple(item for item in items if item is not UNREAD)
            case types.VarTupleType(item_type=item_kind) if key[-1] != "command":
                item = self.read(item_kind, raw, key, template)
                return UNREAD if item is UNREAD else (item,)
            case types.StrType():
                return self.text(raw, key, template)
            case types.LiteralType(values=choices) if isinstance(raw, str):
                return self._choice(self.text(raw, key), [str(choice) for choice in choices], key)
            case types.IntType() | types.FloatType():
                return self.number(raw, key, whole=isinstance(kind, types.IntType))
            case types.BoolType():
                return self._flag(raw, key)
        return self.refuse(key, f"has the wrong type. Write {_describe(kind)}.")

    def text(self, raw: Any, key: Key, template: bool = False) -> Any:
        if isinstance(raw, Bare) and raw.value is not None and not isinstance(raw.value, bool):
            return raw.text
        if not isinstance(raw, str):
            return self.refuse(key, "has the wrong type. Write text, in quotes.")
        try:
            text, values = expand(raw, self._environ, template=template, parents=self._parents)
        except UsageError as error:
            return self.refuse(key, str(error))
        self.from_environment += [(key, value) for value in values]
        return text

    def number(self, raw: Any, key: Key, *, whole: bool = False) -> Any:
        value = raw.value if isinstance(raw, Bare) else None
        if isinstance(raw, str):
            if (text := self.text(raw, key)) is UNREAD:
                return UNREAD
            value = as_number(text.strip())
        if value is None or isinstance(value, bool):
            return self.refuse(key, f"has the wrong type. Write a {'whole ' if whole else ''}number.")
        if self._storable(value, key) is UNREAD:
            return UNREAD
        if whole and value != int(value):
            return self.refuse(key, "has a fraction. Write a whole number.")
        return self._storable(int(value), key) if whole else float(value)

    def duration(self, raw: Any, key: Key) -> Any:
        text = self.text(raw, key) if isinstance(raw, str) else raw.text if isinstance(raw, Bare) else ""
        try:
            return UNREAD if text is UNREAD else parse_duration(text)
        except UsageError as error:
            return self.refuse(key, str(error))

    def _flag(self, raw: Any, key: Key) -> Any:
        word = self.text(raw, key) if isinstance(raw, str) else raw.text if isinstance(raw, Bare) else ""
        if word is not UNREAD and word.lower() in ("true", "false"):
            return word.lower() == "true"
        return self.refuse(key, "has the wrong type. Write true or false.")

    def _choice(self, word: Any, choices: list[str], key: Key) -> Any:
        if word is UNREAD or word in choices:
            return word
        return self.refuse(key, f"unknown value. {suggest(word, choices)}")

    def _storable(self, value: Any, key: Key) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return self.refuse(key, "is NaN or infinite. Write a finite number.")
        if isinstance(value, int) and value not in _INT64:
            return self.refuse(key, "does not fit in 64 bits. Write a smaller number.")
        return value

    def _table(self, kind: types.DictType, raw: dict[str, Any], key: Key, template: bool) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for spelling, item in raw.items():
            here = (*key, spelling)
            name = self.text(spelling, here, template)
            if name in table:
                self.refuse(here, "gives a key that stands twice. Remove one.")
            if isinstance(kind.key_type, types.LiteralType) and name not in kind.key_type.values:
                self.problems.unknown(here, map(str, kind.key_type.values))
                continue
            if (
                isinstance(kind.value_type, types.StrType | types.UnionType)
                and isinstance(item, Bare)
                and item.value is not None
            ):
                item = item.text
            value = self.read(kind.value_type, item, here, template)
            if name is not UNREAD and value is not UNREAD:
                table[name] = value
        return table

    def _anything(self, raw: Any, key: Key, template: bool) -> Any:
        if isinstance(raw, dict):
            return self._table(types.DictType(types.StrType(), types.AnyType()), raw, key, template)
        if isinstance(raw, list):
            items = (self._anything(item, (*key, n), template) for n, item in enumerate(raw))
            return [item for item in items if item is not UNREAD]
        return self._storable(raw.value, key) if isinstance(raw, Bare) else self.text(raw, key, template)

    def _stand_in(self, kind: types.Type, key: Key) -> Any:
        if isinstance(kind, types.StructType):
            return self.struct(kind.cls, {}, key)
        return () if isinstance(kind, types.VarTupleType) else "" if isinstance(kind, types.StrType) else 1.0


def _describe(kind: types.Type, name: str = "") -> str:
    match kind:
        case _ if name in _DURATIONS:
            return 'a duration, such as "30s"'
        case types.StructType() | types.DictType():
            return "a table of keys"
        case types.VarTupleType(item_type=types.LiteralType(values=choices)):
            return f"a list from: {', '.join(map(str, choices))}"
        case types.VarTupleType():
            return 'a list, such as ["a", "b"]'
        case types.LiteralType(values=choices):
            return f"one of: {', '.join(map(str, choices))}"
    return "text, in quotes"
