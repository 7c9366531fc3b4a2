"""Queues: work that goes on while Python does."""

import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from . import _native, _unfinished
from ._buffer import Buffer
from ._device import Device, resolve
from ._errors import ArgumentError, Error, GoneError, with_findings
from ._grid import Counts
from ._kernel import Kernel
from ._link import Span, Workspace
from ._marker import Comparison, Marker, checked


class Queue:
    """Commands for one device. Each method adds one and returns at once, and they run in order.

    A command that fails stops the queue for good, as does Ctrl-C while it is waited for; every call then says why.
    Leaving a `with` block finishes the queue, or stops it after an exception. Dropping it finishes it too.
    """

    def __init__(self, device: Device | str | None = None):
        self.device = resolve(device)
        self._workspace = Workspace(self.device._link())
        self._codes: set[_native.Code] = set()
        self._scratch = threading.Lock()
        self._explained = partial(_explained, self._codes)
        _unfinished.add(work := _unfinished.Work(self._workspace.queue, self._explained))
        weakref.finalize(self, _unfinished.release, work).atexit = False

    def run(
        self,
        kernel: Kernel,
        /,
        *arrays: Any,
        invocations: Counts | None = None,
        groups: Counts | Buffer | np.ndarray[Any, Any] | None = None,
        **named: Any,
    ) -> None:
        """Adds a call of the kernel. What it may write must lie in gpufs buffers; other values are copied now.

        `groups` may be a buffer of three uint32, which is read when the command starts.
        """
        workspace, call = self._usable_workspace(), kernel._call(arrays, named, groups, invocations, self.device)
        with self._scratch:
            bindings, push, grid = call.bind(workspace)
            workspace.let_go()
        self._codes.add(call.code)
        try:
            workspace.queue.dispatch(call.code, bindings, push, grid)
        except Error as error:
            raise self._explained(error) from None

    def copy(self, source: Buffer, destination: Buffer) -> None:
        """Adds a copy between two buffers of the same size in bytes."""
        with self._command() as queue:
            queue.copy(self._span(source), self._span(destination))

    def fill(self, buffer: Buffer, value: Any = 0) -> None:
        """Adds setting every element to the value, whose bytes must repeat every four."""
        span, element = self._span(buffer), np.zeros(4, buffer.dtype)
        element[...] = value
        words = set(element.view(np.uint32).tolist())
        if len(words) != 1:
            raise ArgumentError(f"a fill repeats four bytes, which cannot make {value!r} as {buffer.dtype}")
        with self._command() as queue:
            queue.fill(span, words.pop())

    def wait(self, marker: Marker, value: int, comparison: Comparison = ">=") -> None:
        """Holds later commands until the marker compares so with the value."""
        with self._command() as queue:
            queue.wait_for(self._marker(marker), comparison, checked(value))

    def set(self, marker: Marker, value: int) -> None:
        """Sets the marker once earlier commands have completed."""
        with self._command() as queue:
            queue.set(self._marker(marker), checked(value))

    def finish(self, timeout: float | None = None) -> None:
        """Returns when all commands so far have completed. After a TimedOutError they go on."""
        with self._command() as queue:
            queue.finish(timeout)

    def stop(self) -> None:
        """Cancels what is running and drops the rest, for good."""
        self._usable_workspace().queue.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.finish()
        elif self.device._current is self._workspace.link and self._workspace.link.connection.is_alive():
            self.stop()

    def __reduce__(self) -> tuple[Any, ...]:
        raise ArgumentError("a queue cannot be pickled; make one in each process")

    def _usable_workspace(self) -> Workspace:
        if self.device._current is not self._workspace.link:
            raise GoneError("the queue is from before a fork, or of a server that has gone; make a new one")
        return self._workspace

    @contextmanager
    def _command(self) -> Iterator[_native.Queue]:
        try:
            yield self._usable_workspace().queue
        except Error as error:
            raise self._explained(error) from None

    def _span(self, buffer: Buffer) -> Span:
        if not isinstance(buffer, Buffer) or buffer.device is not self.device:
            raise ArgumentError(f"this command takes Buffers on {self.device!r}, and their parts; not {buffer!r}")
        return buffer._span()

    def _marker(self, marker: Marker) -> _native.Marker:
        if not isinstance(marker, Marker) or marker._storage.device is not self.device:
            raise ArgumentError(f"this command takes a Marker on {self.device!r}, not {marker!r}")
        return marker._storage.marker()


def _explained(codes: Collection[_native.Code], error: Error) -> Error:
    return with_findings(error, (code.log() for code in list(codes)))
