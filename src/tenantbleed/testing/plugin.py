"""The pytest plugin: fixtures, a seed option, and the seed on failure."""

from collections.abc import Generator

import pytest

from tenantbleed.testing import seeds
from tenantbleed.testing.scenario import DEFAULT_TENANTS, IsolationScenario

_FIXTURES = frozenset(("isolation_scenario", "tenantbleed_seed"))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tenantbleed").addoption(
        "--tenantbleed-seed",
        type=int,
        default=0,
        metavar="N",
        help="seed for the orders that explore() samples (default: 0)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    seeds.DEFAULT.value = item.config.getoption("tenantbleed_seed")
    seeds.DEFAULT.used = not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and seeds.DEFAULT.used:
        report.sections.append(("tenantbleed", f"Repeat with --tenantbleed-seed={seeds.DEFAULT.value}"))
    return report


@pytest.fixture(scope="session")
def tenantbleed_seed(pytestconfig: pytest.Config) -> int:
    """The value of --tenantbleed-seed."""
    return int(pytestconfig.getoption("tenantbleed_seed"))


@pytest.fixture
def isolation_tenants() -> tuple[str, ...]:
    """The tenants of `isolation_scenario`. Override or parametrize it to use your own."""
    return DEFAULT_TENANTS


@pytest.fixture
def isolation_scenario(isolation_tenants: tuple[str, ...]) -> IsolationScenario:
    """Confusable data for each of `isolation_tenants`."""
    return IsolationScenario.confusable(*isolation_tenants)
