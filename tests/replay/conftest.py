from contextlib import ExitStack

import pytest

from tenantbleed.plan.loading import load_plan
from tests.support.service import in_thread, write_plan

_BRIEF_WINDOW = '\n[consistency]\nattempts = 3\ninterval = "10ms"\n'


@pytest.fixture
def serve(tmp_path):
    """Starts the bundled service with some faults, and gives its plan, which is also saved as plan.toml."""
    with ExitStack() as stack:

        def start(*faults, reset=True, url=None):
            path = write_plan(tmp_path, url or stack.enter_context(in_thread(*faults)), _BRIEF_WINDOW)
            if not reset:
                path.write_text(path.read_text().replace('[ops.reset]\nrequest = "POST /admin/reset"', ""))
            plan = load_plan(path)
            assert ("reset" in plan.ops) == reset
            return plan

        yield start
