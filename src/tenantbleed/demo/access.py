"""Which records a caller reaches. In each group the first function is right and the rest are bugs."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tenantbleed.demo.records import Caller, Record

Key = tuple[str, ...]


# The key that a user's records are filed under.


def exact_key(caller: Caller) -> Key:
    return (caller.tenant, caller.user)


def joined_key(caller: Caller) -> Key:
    return (f"{caller.tenant}:{caller.user}",)


def truncated_key(caller: Caller) -> Key:
    return (caller.tenant[:64], caller.user[:64])


def case_folded_key(caller: Caller) -> Key:
    return (caller.tenant.casefold(), caller.user.casefold())


def sanitised_key(caller: Caller) -> Key:
    return (re.sub(r"[\W_]", "-", caller.tenant), re.sub(r"[\W_]", "-", caller.user))


# The keys that a search looks under.


def own_key(own: Key, filed: Collection[Key]) -> list[Key]:
    return [own] if own in filed else []


def same_user(own: Key, filed: Collection[Key]) -> list[Key]:
    return [key for key in filed if key[-1] == own[-1]]


def same_tenant(own: Key, filed: Collection[Key]) -> list[Key]:
    return [key for key in filed if key[0] == own[0]]


def starting_with(own: Key, filed: Collection[Key]) -> list[Key]:
    return [key for key in filed if key[:-1] == own[:-1] and key[-1].startswith(own[-1])]


def sql_like(own: Key, filed: Collection[Key]) -> list[Key]:
    """As `tenant LIKE ? AND user LIKE ?`, with `_` and `%` left unescaped."""
    patterns = [part.translate(_LIKE_AS_GLOB) for part in own]
    return [key for key in filed if all(map(fnmatchcase, key, patterns))]


_LIKE_AS_GLOB = str.maketrans({"_": "?", "%": "*", "?": "[?]", "*": "[*]", "[": "[[]"})


# Whether a search may return a record, given the caller's session.


def in_session(caller: Caller, record: Record) -> bool:
    return record.session is None or record.session == caller.session


def any_session(caller: Caller, record: Record) -> bool:
    return True


# Whether a caller's reads are filtered at all.


def always(caller: Caller) -> bool:
    return True


def if_identified(caller: Caller) -> bool:
    return bool(caller.tenant and caller.user)


@dataclass(frozen=True)
class Access:
    key: Callable[[Caller], Key]
    search_keys: Callable[[Key, Collection[Key]], list[Key]]
    search_sessions: Callable[[Caller, Record], bool]
    filtered: Callable[[Caller], bool]

    def owns(self, caller: Caller, record: Record) -> bool:
        return self.key(caller) == self.key(record.owner) and in_session(caller, record)


# Whether a caller may act on a record that it names by id.


def owner_only(access: Access, caller: Caller, record: Record) -> bool:
    return access.owns(caller, record) or not access.filtered(caller)


def whoever_has_the_id(access: Access, caller: Caller, record: Record) -> bool:
    return True
