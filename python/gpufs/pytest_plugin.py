"""The fixture `gpufs_check`, which runs a test's shaders on the device that finds their bugs."""

import warnings
from collections.abc import Iterator

import pytest

from . import _native
from ._device import Checking, Device, choice
from ._errors import ArgumentError

_SUBGROUP_SIZES = (None, 4, 8, 16, 32, 64)


class FindingWarning(UserWarning):
    """A finding that a rule allows."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpufs-check", action="store_true", help="give every test the gpufs_check fixture")
    parser.addoption(
        "--gpufs-allow",
        action="append",
        default=[],
        metavar="RULE",
        help="under gpufs_check, make these findings warnings: a kind, or KIND:FILE:LINE",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpufs_allow(*rules): under gpufs_check, make these findings warnings")
    _check_rules(config.getoption("gpufs_allow"))


def _check_rules(rules: list[str]) -> None:
    try:
        for rule in rules:
            _native.check_rule(rule)
    except ArgumentError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.fixture
def gpufs_check(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Every kernel, buffer and queue of this test is on `check`, whatever device the code asks for.

    A race, a stray access or an undefined value then raises gpufs.FindingError, unless the marker gpufs_allow or
    --gpufs-allow makes it a warning. An indirect parameter sets the lanes in a subgroup.
    """
    lanes = getattr(request, "param", None)
    if lanes not in _SUBGROUP_SIZES:
        raise pytest.UsageError(f"a subgroup has 4, 8, 16, 32 or 64 lanes, not {lanes!r}")
    marked = [rule for marker in request.node.iter_markers("gpufs_allow") for rule in marker.args]
    _check_rules(marked)
    device = Device("check", connect=False)
    checking = Checking(lanes, (*request.config.getoption("gpufs_allow"), *marked))
    choice.forced, choice.checking = device, checking
    yield device
    choice.forced = choice.checking = None
    for line in "".join(release() for release in checking.releases).splitlines():
        kind, _, finding = line.partition(": ")
        if kind == "warning":
            warnings.warn(finding, FindingWarning, stacklevel=1)


@pytest.fixture(autouse=True)
def _gpufs_check_by_option(request: pytest.FixtureRequest) -> None:
    if request.config.getoption("gpufs_check"):
        request.getfixturevalue("gpufs_check")
