"""The numbers in a reply, and whether one of them follows the owner's actions beyond chance."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import log2
from typing import Any

from tenantbleed.model.documents import JsonPath, walk
from tenantbleed.model.reply import Reply

Numbers = dict[str, int]  # by where in the reply each is; one that is missing counts as 0

ONE_IN_A_BILLION, ONE_IN_A_MILLION = 30, 20  # in bits

_MOST_VALUES, _LONGEST_KEY, _LONGEST_TEXT = 20_000, 60, 64 * 1024
_SLIP = 0.05  # the share of rounds in which a lagging replica may give an old number
_BITS_TO_GIVE_UP = -6.0
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_WHOLE = re.compile(r"[0-9]{1,15}")
_RANGE = re.compile(r"(?:\w+ )?(?:[0-9]+-[0-9]+|\*)/([0-9]{1,15})")
_COUNT_IN_TEXT = re.compile(r"(?<![\w.:-])([0-9]{1,9}) ([A-Za-z]{3,20})\b")
_TOTAL_IN_TEXT = re.compile(r"(?i)\b(of|total|count|results|matches|hits)[:= (]{1,2}([0-9]{1,9})\b")
# Other flags, such as `cached` or `indexing`, may rightly change with anyone's write.
_FROM_A_TOTAL = re.compile(r"(?i)more|has_?next|truncated")
# Clocks, durations, ids and rate limits may move with a neighbour's work without telling of its data.
_NEVER_TELLING = re.compile(
    r"\b(?:time|timestamp|ts|at|date|age|epoch|expires|ttl|runtime|qtime|ttft"
    r"|[mnu]s|millis|(?:milli|micro|nano)?seconds?|secs?|ids?|rowid|seq|sequence|cursor|etag|version|revision"
    r"|retry after)$|\b(?:rate ?limit|took|duration|elapsed|latency)|^header content length$"
)
# A key may be a customer's data, as in a count for each author. One with such a word is the service's own.
_OF_THE_SERVICE = re.compile(
    r"\b(?:total|count|num|nb|number|size|length|sum|of|more|next|truncated|found|hit|match(?:es)?|result|item"
    r"|record|row|entr(?:y|ies)|doc(?:ument)?|page|paging|pagination|meta(?:data)?|data|info|stat|value|facet"
    r"|bucket|agg(?:regation)?|usage|token|detail|cached?|prompt|timing|response)s?\b"
)
_DATA_KEY = re.compile("\0([^\0]*)\0")


def numbers_of(reply: Reply, *, has_headers: bool) -> Numbers:
    """Whole numbers only, as fractions are scores and durations. Those along one path are added up."""
    found: Numbers = {}
    for name, number in (*_in_documents(reply.documents()), *(_in_headers(reply) if has_headers else ())):
        found[name] = found.get(name, 0) + number
    return {name: number for name, number in found.items() if not _is_never_telling(name)}


def shown_name(name: str, *, raw: bool) -> str:
    """Where a number is, for a report. Unless it is `raw`, each key that may be data is shown as `*`."""
    return _DATA_KEY.sub(r"\1" if raw else "*", name)


def _key(text: str) -> str:
    text = text[:_LONGEST_KEY].replace("\0", "")
    is_a_name = text.isascii() and text.lstrip("@").replace("-", "_").isidentifier()
    return text if is_a_name and _OF_THE_SERVICE.search(_words_of(text)) else f"\0{text}\0"


def _name_of(path: JsonPath) -> str:
    return "".join("[]" if isinstance(key, int) else f".{_key(key)}" for key in path).removeprefix(".")


def _words_of(name: str) -> str:
    return " ".join(_NAME_WORD.findall(name)).lower()


def _in_documents(documents: list[Any]) -> Iterator[tuple[str, int]]:
    for (_, *keys), value in islice(walk(documents, _MOST_VALUES), 1, None):
        path = _name_of(tuple(keys))
        if isinstance(value, list):
            if len(documents) == 1:  # a stream's lists would only count its events
                yield f"length({path or '@'})", len(value)
        elif isinstance(value, str):
            yield from _in_text(path, value)
        elif type(value) is int or (type(value) is float and value.is_integer()):
            yield path or "@", int(value)
        elif type(value) is bool and _FROM_A_TOTAL.search(path.rpartition(".")[2]):
            yield path, int(value)


def _in_text(path: str, text: str) -> Iterator[tuple[str, int]]:
    if _WHOLE.fullmatch(text):
        yield path or "@", int(text)
    for number, noun in _COUNT_IN_TEXT.findall(text[:_LONGEST_TEXT]):
        yield f"{path} N {_key(noun)}".strip(), int(number)
    for word, number in _TOTAL_IN_TEXT.findall(text[:_LONGEST_TEXT]):
        yield f"{path} {word} N".strip(), int(number)


def _in_headers(reply: Reply) -> Iterator[tuple[str, int]]:
    for line in reply.texts()[1].decode(errors="replace").split("\n"):
        name, _, value = (part.strip() for part in line.partition(":"))
        if total := _RANGE.fullmatch(value):
            value = total[1]
        if _WHOLE.fullmatch(value):
            yield f"header:{name}", int(value)


def _is_never_telling(name: str) -> bool:
    is_length = name.startswith("length(")  # how many ids there are is no id
    return not is_length and bool(_NEVER_TELLING.search(_words_of(name)))


def differing(one: Numbers, other: Numbers) -> list[str]:
    return [name for name in {**one, **other} if one.get(name, 0) != other.get(name, 0)]


def change(before: Numbers, after: Numbers) -> Numbers:
    return {name: after.get(name, 0) - before.get(name, 0) for name in differing(before, after)}


def shows_a_cache(first: Numbers, again: Numbers, words: int) -> bool:
    """Whether a question's second asking moved a number as a cache would, and a new answer would not."""
    for name in differing(first, again):
        low, high = sorted((first.get(name, 0), again.get(name, 0)))
        if "cache" in name.lower() or (high - low >= words / 2 and high >= 3 * low):
            return True
    return False


@dataclass(slots=True)
class Candidate:
    """A number that stood at one level when the owner had acted, and at another when it had not.

    In the proof a fair coin says whether the owner acts. Whatever else moves a number, it cannot foresee the
    coin, so it is at the right level at most half of the time. `bits` is the logarithm of a likelihood
    ratio, and by Ville's inequality such a number ever reaches b of them with a chance below 2 ** -b.
    """

    name: str
    acted: float
    idle: float
    bits: float = 0.0

    @property
    def is_refuted(self) -> bool:
        return self.bits <= _BITS_TO_GIVE_UP

    def weigh(self, numbers: Numbers, *, acted: bool) -> None:
        distance = abs(numbers.get(self.name, 0) - (self.acted if acted else self.idle))
        is_right = distance < abs(self.acted - self.idle) / 2
        self.bits += log2(2 * (1 - _SLIP if is_right else _SLIP))


def candidates(acted: Sequence[Numbers], idle: Sequence[Numbers]) -> list[Candidate]:
    """The numbers whose two levels lie much further apart than either one's own readings."""
    found = []
    for name in sorted({name for numbers in (*acted, *idle) for name in numbers}):
        sides = [[numbers.get(name, 0) for numbers in side] for side in (acted, idle)]
        high, low = (sum(side) / len(side) for side in sides)
        if abs(high - low) > 3 * max(max(side) - min(side) for side in sides):
            found.append(Candidate(name, high, low))
    # The plainest name is the one to report.
    return sorted(found, key=lambda each: (each.name.startswith("length("), each.acted < each.idle))
