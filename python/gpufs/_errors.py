"""Exceptions. Sentences are for people, and may be reworded."""

from collections.abc import Iterable


class Error(Exception):
    """Any failure of gpufs's."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument is missing, unknown, or of the wrong type or size."""


class ShaderError(Error):
    """The shader does not compile, or needs what the device lacks."""


class FindingError(Error):
    """The `check` device found a bug in the shader. Any other findings are the exception's notes."""


class GoneError(Error, ConnectionError):
    """The server has gone, or a buffer that another process owned."""


class TimedOutError(Error, TimeoutError):
    """A timeout passed."""


class MissingOverride(Error):
    """A WGSL override, whose name is the argument, has no value yet. It never leaves the package."""


def with_findings(error: Error, logs: Iterable[str]) -> Error:
    """Gives a FindingError the other findings as notes, from the logs of the shaders that it may have been of."""
    if isinstance(error, FindingError):
        for line in "".join(logs).splitlines():
            kind, _, text = line.partition(": ")
            if kind == "error" and text not in str(error):
                error.add_note(text)
    return error
