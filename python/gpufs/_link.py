"""One connection to a device, and the queues and scratch memory that calls on it reuse."""

from typing import Any

from . import _native

Span = tuple[_native.Memory, int, int]

# A multiple of every device's alignment for bindings.
GPU_ALIGNMENT = 256
_SMALL_BYTES = 64 << 10
_CHUNK_BYTES = 1 << 20
# Fresh memory costs a page fault for each page, so a workspace keeps what it has used, up to this much.
KEPT_BYTES = 256 << 20


class Link:
    def __init__(self, connection: _native.Connection):
        self.connection = connection
        self.alignment = connection.binding_alignment() or GPU_ALIGNMENT
        self.has_own_memory = connection.is_discrete()
        # With one, a call needs no queue, and works on the program's own arrays.
        self.caller = connection.caller()
        self.is_inherited = False
        self.idle: list[Workspace] = []

    def allocate(self, size: int, host: bool) -> _native.Memory:
        # An empty buffer would have no address to tell it by.
        return self.connection.allocate(size or 4, host)

    def take_workspace(self) -> "Workspace":
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(self, self.caller)


class Workspace:
    """A queue or a caller, and memory for the arguments that those cannot use where they lie."""

    def __init__(self, link: Link, caller: _native.Caller | None = None):
        self.link, self.caller = link, caller
        # The `Storage` that stood in for each CUDA tensor of the last calls.
        self.stand_ins: list[Any] = []
        self._queue: _native.Queue | None = None
        self._chunk: _native.Memory | None = None
        self._filled = 0
        self._large: list[tuple[_native.Memory, int]] = []
        self._taken = 0

    @property
    def queue(self) -> _native.Queue:
        if self._queue is None:
            self._queue = self.link.connection.queue()
        return self._queue

    def place(self, contents: Any, size: int) -> Span:
        span = self.take(size)
        span[0].write(span[1], contents)
        return span

    def take(self, size: int) -> Span:
        if size > _SMALL_BYTES:
            return self._take_large(size), 0, size
        if self._chunk is None or self._filled + size > _CHUNK_BYTES:
            # The queue holds the old one for as long as its commands need it.
            self._chunk, self._filled = self.link.allocate(_CHUNK_BYTES, True), 0
        offset = self._filled
        self._filled = (offset + size + GPU_ALIGNMENT - 1) & -GPU_ALIGNMENT
        return self._chunk, offset, size

    def _take_large(self, size: int) -> _native.Memory:
        index = self._taken
        if index == len(self._large) or self._large[index][1] < size:
            del self._large[index : index + 1]
            self._large.insert(index, (self.link.allocate(size, not self.link.has_own_memory), size))
        self._taken += 1
        return self._large[index][0]

    def give_back(self) -> None:
        """All commands have completed, so another call can use it."""
        self._filled = 0
        if self._taken:
            self._taken = 0
            while sum(size for _, size in self._large) > KEPT_BYTES:
                self._large.pop()
        self.link.idle.append(self)

    def let_go(self) -> None:
        """Leaves large memory to the commands that use it."""
        self._large.clear()
        self._taken = 0
