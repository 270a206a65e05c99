"""Durations as plans and flags write them."""

import re
from decimal import Decimal

from tenantbleed.model.errors import UsageError

_SECONDS = {
    "ms": Decimal("0.001"),
    "s": Decimal(1),
    "m": Decimal(60),
    "h": Decimal(3600),
    "d": Decimal(86400),
}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})"
_PART = re.compile(rf"({_NUMBER}) ?(ms|s|m|h|d) ?")
_MAX_DAYS = 365


def parse_duration(text: str) -> float:
    """Seconds, from such as "100ms", "1.5s" or "1h30m"."""
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        if float(text) == 0:
            return 0.0
        raise UsageError(f'the duration {text} has no unit. Write "{text}s" or "{text}ms".')
    if not re.fullmatch(f"(?:{_PART.pattern}){{1,5}}", text):
        raise UsageError('not a duration. Write a number and a unit (ms, s, m, h, d): "100ms" or "1h30m".')
    seconds = sum(Decimal(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _MAX_DAYS * _SECONDS["d"]:
        raise UsageError(f'the duration is over the limit. Write at most "{_MAX_DAYS}d".')
    return float(seconds)
