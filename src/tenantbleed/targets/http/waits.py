"""How long a response's headers ask the caller to wait."""

import re
import time

from tenantbleed.targets.http.cookies import seconds_until

_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?)"
_LIMIT_HEADER = re.compile(rb"(?:x-)?rate-?limit(?:-(remaining|reset))?")
# The parameters of a `RateLimit` header, in the long and the short spelling of the IETF's drafts.
_NONE_REMAIN = re.compile(r"\b(?:remaining|r)=0(?![\d.])")
_RESET = re.compile(rf"\b(?:reset|t)={_NUMBER}")
_EPOCH = 1e9  # a larger number of seconds is a moment, not a wait


def asked_wait(headers: list[tuple[bytes, bytes]]) -> float | None:
    """Seconds, by `Retry-After`, or else by the reset of a rate limit that is used up."""
    limit = ""
    for name, raw in headers:
        if name == b"retry-after":
            value = raw.strip().decode("ascii", "replace")
            seconds = float(value) if re.fullmatch(_NUMBER, value) else seconds_until(value)
            if seconds is not None:
                return max(seconds, 0.0)
        elif named := _LIMIT_HEADER.fullmatch(name):
            limit += (b" %b=%b" % (named[1] or b"", raw.strip())).decode("ascii", "replace")
    if not (limit and _NONE_REMAIN.search(limit) and (reset := _RESET.search(limit))):
        return None
    seconds = float(reset[1])
    if seconds > 1000 * _EPOCH:
        seconds /= 1000
    return max(seconds - time.time(), 0.0) if seconds > _EPOCH else seconds
