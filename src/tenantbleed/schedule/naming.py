"""Binds an episode's numbered principals to the ids that are sent."""

import re
import uuid
from collections.abc import Callable
from hashlib import blake2b

from tenantbleed.model.episodes import NO_SESSION, RERUN, TEMPORARY_USER, Identity, Principal
from tenantbleed.model.errors import UsageError
from tenantbleed.model.vocabulary import BOUNDARIES, Boundary
from tenantbleed.plan.schema import Identities
from tenantbleed.schedule.population import Population

NAMESPACE = "{ns}"
SAMPLE_NAMESPACE = "tbsample"

_MOST_KNOWN = 4096
_TEMPORARY_IDS = 0xFFFFFD  # a prime, so that an episode that is run again gets another
_LETTERS = bytes(ord("a") + byte % 26 for byte in range(256))


def namespace_from(entropy: bytes) -> str:
    return "tb" + letters(entropy, 6)


def letters(seed: bytes, length: int) -> str:
    return blake2b(seed, digest_size=length).digest().translate(_LETTERS).decode()


def as_uuid(seed: bytes) -> str:
    return str(uuid.UUID(bytes=blake2b(seed, digest_size=16).digest(), version=4))


def as_word(seed: bytes) -> str:
    """A UUID that passes for an identifier: it has no hyphens, and starts with a letter."""
    return "a" + as_uuid(seed).replace("-", "")[1:]


def as_email(name: str) -> str:
    return f"{name}@example.test"


def _hex(length: int) -> Callable[[str], str]:
    return lambda name: blake2b(name.encode()).hexdigest()[:length]


def _digits(length: int) -> Callable[[str], str]:
    lowest = 10 ** (length - 1)
    return lambda name: str(lowest + int(_hex(32)(name), 16) % lowest)


# A plan's pattern takes the first of these that it allows. All are wide enough not to collide by chance.
_FORMS: tuple[Callable[[str], str], ...] = (
    str,
    str.upper,
    as_email,
    lambda name: f"{name[:8]}-{name[8:]}",
    lambda name: f"{name[:8]}_{name[8:]}",
    lambda name: as_uuid(name.encode()),
    lambda name: letters(name.encode(), 12),
    lambda name: letters(name.encode(), 12).upper(),
    lambda name: letters(name.encode(), 8),
    _hex(32),
    _hex(24),
    _hex(16),
    _digits(18),
    _digits(15),
    _digits(10),
)
_SAMPLES = {"tenant": "t{0:06x}", "user": "u{0:06x}", "session": "s1e{1:06x}"}


def id_form(identities: Identities, level: Boundary) -> Callable[[str], str]:
    pattern = identities.pattern.get(level)
    if pattern is None or (identities.accounts and level != "session"):
        return str
    shape = _SAMPLES[level] + ("t{0:05x}" if level == "user" and identities.unique_users else "")
    # The longest session ids are those of an episode that is run again.
    samples = [SAMPLE_NAMESPACE + shape.format(number, number + number % 2 * RERUN) for number in range(32)]
    # A literal start, as in "org_[a-z0-9]+", is kept in front of each form.
    literal = re.match(r"\^?((?:[\w-](?![?*+{]))*)", pattern)
    for prefix in dict.fromkeys(["", literal[1] if literal else ""]):
        for form in _FORMS:
            if all(re.fullmatch(pattern, prefix + form(sample)) for sample in samples):
                return _prefixed(prefix, form)
    raise UsageError(
        f"identities.pattern: no generated {level} id matches {pattern!r}. Allow letters and digits, a UUID, "
        "an e-mail address, hex or a long number, or list existing accounts."
    )


def _prefixed(prefix: str, form: Callable[[str], str]) -> Callable[[str], str]:
    return (lambda name: prefix + form(name)) if prefix else form


class Names:
    """Ordinary ids have one width, so that none is the start of another."""

    def __init__(self, identities: Identities, population: Population, namespace: str) -> None:
        self.namespace = namespace
        self._accounts = population.accounts
        self._unique_users = identities.unique_users
        self._known: dict[Principal, tuple[str, str, str, bool]] = {}  # all that no serial changes
        self._tenant, self._user, self._session = (id_form(identities, level) for level in BOUNDARIES)

    def identity(self, principal: Principal, serial: int) -> Identity:
        if known := self._known.get(principal):
            tenant, user, session_start, provision = known
            return Identity(tenant, user, self._session(f"{session_start}{serial:06x}"), provision)
        identity = Identity(*self.ids(principal, serial), not principal.is_wildcard)
        if principal.user != TEMPORARY_USER and principal.session != NO_SESSION and not principal.session_id:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[principal] = (*identity[:2], self._session_start(principal), identity.provision)
        return identity

    def ids(self, principal: Principal, serial: int) -> tuple[str, str, str | None]:
        """Tenant, user and session, as sent."""
        ns = self.namespace
        if principal.session == NO_SESSION:
            session = None
        elif principal.session_id:
            session = principal.session_id.replace(NAMESPACE, f"{ns}e{serial:x}")
        else:
            session = self._session(f"{self._session_start(principal)}{serial:06x}")
        if self._accounts:
            account = self._accounts[principal.tenant][principal.user]
            return account.tenant, account.user, session
        own = f"t{principal.tenant:05x}" if self._unique_users else ""
        tenant = principal.tenant_id or self._tenant(f"{ns}t{principal.tenant:06x}")
        is_temporary = principal.user == TEMPORARY_USER
        number = f"v{serial % _TEMPORARY_IDS:06x}" if is_temporary else f"u{principal.user:06x}"
        user = principal.user_id or self._user(f"{ns}{number}{own}")
        return tenant.replace(NAMESPACE, ns), user.replace(NAMESPACE, ns), session

    def label(self, principal: Principal, serial: int) -> str:
        tenant, user, session = self.ids(principal, serial)
        return f"tenant {tenant}, user {user}, " + (f"session {session}" if session else "no session")

    def _session_start(self, principal: Principal) -> str:
        return f"{self.namespace}s{principal.session:x}e"
