"""Tenants whose data is alike in everything but a sentinel, so that a missing filter has something to hit."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Final, Self

from tenantbleed.model.markers import FIXTURE, Mark, Mint

# One name extends the other, which also catches keys that are matched by prefix.
DEFAULT_TENANTS: Final = ("acme", "acme-eu")
KINDS: Final = ("document", "profile", "cache")
# The key is fixed so that a sentinel is the same in every process, and can stand in a snapshot.
MINT: Final = Mint(b"tenantbleed.testing")


def sentinel_for(tenant: str, kind: str) -> str:
    """The token that only `tenant` has in its document, profile or cache data."""
    if kind not in KINDS:
        raise ValueError(f"unknown sentinel kind {kind!r}: use one of {', '.join(KINDS)}")
    name = int.from_bytes(blake2b(tenant.encode(errors="surrogatepass"), digest_size=8).digest())
    return MINT.write(Mark(FIXTURE, False, name >> 44, 0, 0, 0, name % 2**40, KINDS.index(kind)))


@dataclass(frozen=True)
class Document:
    title: str
    body: str


@dataclass(frozen=True)
class TenantFixture:
    """One tenant's data. Titles, profile keys and the cache input are the same for every tenant."""

    tenant: str
    documents: tuple[Document, ...]
    profile: dict[str, str]
    cache_input: str
    cache_output: str
    sentinels: frozenset[str]


@dataclass(frozen=True)
class IsolationScenario:
    """The tenants of one test. Make one with `confusable`."""

    tenants: tuple[str, ...]

    def __post_init__(self) -> None:
        for tenant in self.tenants:
            if not isinstance(tenant, str) or not tenant:
                raise ValueError(f"each tenant must be a non-empty string, not {tenant!r}")
        object.__setattr__(self, "tenants", tuple(dict.fromkeys(self.tenants)))
        if len(self.tenants) < 2:
            raise ValueError(f"isolation needs at least two distinct tenants, not {self.tenants!r}")

    @classmethod
    def confusable(cls, *tenants: str) -> Self:
        """A scenario for `tenants`, or for DEFAULT_TENANTS if none is given."""
        return cls(tenants or DEFAULT_TENANTS)

    def require(self, tenant: str) -> None:
        """Raises ValueError unless `tenant` is one of this scenario's."""
        if tenant not in self.tenants:
            raise ValueError(f"unknown tenant {tenant!r}: this scenario has {self.tenants!r}")

    def sentinel_for(self, tenant: str, kind: str) -> str:
        """As the function of that name, for a tenant of this scenario."""
        self.require(tenant)
        return sentinel_for(tenant, kind)

    def fixture(self, tenant: str) -> TenantFixture:
        """A fresh copy of `tenant`'s data."""
        document, profile, cache = (self.sentinel_for(tenant, kind) for kind in KINDS)
        return TenantFixture(
            tenant=tenant,
            documents=(
                Document("Renewal terms", f"The contract renews in March under reference {document}."),
                Document("Escalation contacts", f"For an outage, page the duty lead and quote {document}."),
            ),
            profile={"account": f"Account {profile}", "preference": f"Send invoices marked {profile}"},
            cache_input="What are our renewal terms?",
            cache_output=f"You renew in March; see {cache}.",
            sentinels=frozenset((document, profile, cache)),
        )
