"""The fixture `gpufs_check`, which runs a test's shaders on the device that finds their bugs."""

from collections.abc import Iterator

import pytest

from ._device import Device, choice

_SUBGROUP_SIZES = (None, 4, 8, 16, 32, 64)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpufs-check", action="store_true", help="give every test the gpufs_check fixture")


@pytest.fixture
def gpufs_check(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Every kernel, buffer and queue of this test is on `check`, whatever device the code asks for.

    A race, a stray access or an undefined value then raises gpufs.FindingError. An indirect parameter sets the lanes in
    a subgroup.
    """
    lanes = getattr(request, "param", None)
    if lanes not in _SUBGROUP_SIZES:
        raise pytest.UsageError(f"a subgroup has 4, 8, 16, 32 or 64 lanes, not {lanes!r}")
    device = Device("check", connect=False)
    choice.forced, choice.subgroup_size = device, lanes
    yield device
    choice.forced = choice.subgroup_size = None


@pytest.fixture(autouse=True)
def _gpufs_check_by_option(request: pytest.FixtureRequest) -> None:
    if request.config.getoption("gpufs_check"):
        request.getfixturevalue("gpufs_check")
