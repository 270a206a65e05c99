import pytest

from tests.support.raw_http import Rig


@pytest.fixture(params=["uvloop", "asyncio"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


@pytest.fixture
async def rig(anyio_backend):
    async with Rig() as rig:
        yield rig
