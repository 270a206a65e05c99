"""What second looks have settled so far, so that a run repeats each experiment only a few times."""

from dataclasses import dataclass, field

Suspicion = tuple[str, str, str]  # a violation's code, operation and slot


@dataclass
class RecheckMemory:
    confirmed: set[Suspicion] = field(default_factory=set)
    unsteady: dict[str, str] = field(default_factory=dict)  # by resource: why a loss was no finding
    lagging: set[str] = field(default_factory=set)  # the reads that follow writes late too
    questions: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)  # by read and reply id
    reusing_ids: set[str] = field(default_factory=set)  # the reads that gave two questions one reply id
