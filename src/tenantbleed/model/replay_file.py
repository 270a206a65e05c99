"""A finding as a file that reproduces it. It holds no address and no secret."""

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Fixture, Principal, Step
from tenantbleed.model.findings import fingerprint_of

REPLAY_FORMAT = 1


class Reproduction(Struct, frozen=True, forbid_unknown_fields=True):
    attempts: int
    reproduced: int

    @property
    def rate(self) -> float:
        return self.reproduced / self.attempts if self.attempts else 0.0


class Background(Struct, frozen=True, forbid_unknown_fields=True):
    """Episodes that run over and over while the steps do, for a leak that needs pressure."""

    concurrency: int
    episodes: tuple[Episode, ...]


class ReplayFile(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int
    scenario: str
    code: str
    op: str = ""  # the operation at fault
    reproduces: Reproduction | None = None  # None until measured
    amid_load: bool = False  # it was seen beside other traffic, so its steps alone may not be enough
    shows_at: int | None = None  # the step whose reply had it
    shrunk: bool = False  # no step or disturbance could be taken away
    primed: bool | None = None  # whether the leak needs the owner to have read first, as with a cache
    cast: tuple[Principal, ...]
    fixtures: tuple[Fixture, ...]
    steps: tuple[Step, ...]
    background: Background | None = None

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.scenario, self.code, self.op)

    @property
    def has_failed(self) -> bool:
        """Whether these very steps were ever seen to show the finding."""
        return bool(self.reproduces and self.reproduces.reproduced)

    def episode(self) -> Episode:
        return Episode(
            number=0,
            scenario=self.scenario,
            phase="replay",
            interleaving="turns",
            cast=self.cast,
            fixtures=self.fixtures,
            steps=self.steps,
        )
