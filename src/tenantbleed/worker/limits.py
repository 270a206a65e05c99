"""Process settings that a load generator needs."""

import gc
import resource
from contextlib import suppress

_FILES_WANTED = 65536
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def prepare_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # A collection stops every request's clock, so keep them rare and keep start-up's objects out of them.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
