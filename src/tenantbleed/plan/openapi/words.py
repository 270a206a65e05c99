"""Names as words, however an API spells them."""

import re
from functools import lru_cache

import inflection


def words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=4096)
def singular(name: str) -> str:
    """`PullRequests` and `pull-requests` are both `pull_request`."""
    return inflection.singularize("_".join(words(name)))


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())
