"""Queues that may still have work: waiting for what uses a buffer, and finishing what its owner let go of."""

import atexit
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from . import _native
from ._errors import Error, TimedOutError

# How long each queue gets before the next is looked at.
_TURN_SECONDS = 0.02
# At exit, how long queues may all wait for markers, which another process could be about to set.
_EXIT_TIMEOUT_SECONDS = 2.0


@dataclass(eq=False)
class Work:
    """What outlives a `Queue`."""

    queue: _native.Queue
    # Gives the exception for a failed command.
    explained: Callable[[Error], Error]


_all: set[Work] = set()
os.register_at_fork(after_in_child=_all.clear)


def add(work: Work) -> None:
    _all.add(work)


def wait_for_buffer(marker_address: int) -> None:
    """Returns when no command of this process's queues is still to use the buffer that has this marker."""
    for work in list(_all):
        try:
            work.queue.finish_with(marker_address)
        except Error as error:
            raise work.explained(error) from None


def release(work: Work) -> None:
    """Its queue has been dropped. The thread that dropped it may be the one to set a marker that it waits for."""
    while work in _all and _advance(work):
        if _is_held(work):
            threading.Thread(target=_finish, args=[work], name="gpufs queue", daemon=True).start()
            return


def _finish(work: Work) -> None:
    while work in _all and _advance(work):
        pass


def _advance(work: Work) -> bool:
    """Gives it a turn, and says whether it has more to do."""
    try:
        work.queue.finish_unless_failed(_TURN_SECONDS)
    except TimedOutError:
        return True
    except Error as error:
        _warn(f"a queue failed after it was dropped: {work.explained(error)}")
    finally:
        if work.queue.is_over():
            _all.discard(work)
    return False


def _is_held(work: Work) -> bool:
    try:
        return work.queue.is_held()
    except Error:
        return False


@atexit.register
def _finish_all() -> None:
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    last_progress = time.monotonic()
    while left := [work for work in list(_all) if _advance(work)]:
        if not all(map(_is_held, left)):
            last_progress = time.monotonic()
        elif time.monotonic() - last_progress > _EXIT_TIMEOUT_SECONDS:
            _all.clear()
            _warn("the program ended while a queue was waiting for a marker, so its later commands never ran")


def _warn(message: str) -> None:
    warnings.warn(f"gpufs: {message}", RuntimeWarning, stacklevel=1)
