"""Exceptions. Sentences are for people, and may be reworded."""

import re
from collections.abc import Iterable

# How the server starts the sentence of a command that failed on a queue.
_QUEUE_PREFIX = re.compile(r"queue \d+ stopped: (packets? \d+( to \d+)?: )?")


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


def of_run(error: Error, logs: Iterable[str], hide_queue: bool) -> Error:
    """What to raise for a failed run, given the logs of the shaders that it may have been of."""
    if type(error) is not Error:
        return error
    cause = _QUEUE_PREFIX.sub("", str(error), count=1)
    sentence = cause if hide_queue else str(error)
    for log in logs:
        findings = [line.removeprefix("error: ") for line in log.splitlines() if line.startswith("error: ")]
        if any(finding in cause for finding in findings):
            found = FindingError(sentence)
            for finding in findings:
                if finding not in cause:
                    found.add_note(finding)
            return found
    return Error(sentence)
