"""The seed that the pytest plugin sets and `explore` draws on."""

from dataclasses import dataclass


@dataclass
class Seed:
    value: int = 0
    used: bool = False
    """Whether the current test drew on it, and so should show it if it fails."""

    def take(self) -> int:
        self.used = True
        return self.value


DEFAULT = Seed()
