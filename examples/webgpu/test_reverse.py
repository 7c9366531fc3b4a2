"""A project's own test, as docs/ci.md runs it."""

from reverse import reverse


def test_the_numbers_are_reversed() -> None:
    assert reverse() == list(range(63, -1, -1))
