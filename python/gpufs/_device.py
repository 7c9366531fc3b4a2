"""Devices: which one is meant, and where it is served."""

import contextlib
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, Self

from . import _native
from ._errors import ArgumentError, Error, GoneError
from ._link import Link

# A name, `connect`, `threads` and `token`.
_Key = tuple[str, str | bool, int, str | None]

_lock = threading.RLock()
_devices: dict[_Key, "Device"] = {}


class Device:
    """A device, as `gpufs devices` names it. The empty name is a GPU if there is one, else `cpu`.

    This process serves it, unless `connect` or the variable GPUFS has a server's address. `connect=True` is the server
    at the default socket, which is started if need be, and `connect=False` ignores GPUFS. `threads` is for `cpu` in
    this process. `token` is by default the variable GPUFS_TOKEN. The same arguments give the same object.
    """

    name: str
    _key: _Key
    _current: Link | None
    # Where this process, or the one that it forked from, has begun to serve it to others.
    _socket: str | None

    def __new__(
        cls,
        name: str = "",
        *,
        connect: str | os.PathLike[str] | bool | None = None,
        threads: int | None = None,
        token: str | None = None,
    ) -> Self:
        if not isinstance(name, str):
            raise ArgumentError(f"a device is a Device or a name such as 'cpu', not {name!r}")
        if threads is not None and (not isinstance(threads, int) or not 0 < threads < 1 << 16):
            raise ArgumentError(f"threads must be a positive integer, not {threads!r}")
        server = _server_for(connect)
        if server is not False and ":" in name:
            name, token = name.split(":", 1)
        key = (name, server, threads or 0, None) if server is False else (name, server, 0, token)
        with _lock:
            if key not in _devices:
                self = super().__new__(cls)
                self._key, self._socket, self.name = key, None, name
                self.name = self._connect().connection.name()
                _devices[key] = _devices.setdefault((self.name, key[1], key[2], key[3]), self)
                if warning := self._link().connection.warning():
                    warnings.warn(f"gpufs device {self.name}: {warning}", RuntimeWarning, stacklevel=2)
            device = _devices[key]
        assert isinstance(device, cls)
        return device

    def info(self, key: str) -> str | None:
        """The value of a key of the tree's `info` file, such as "backend", or None if it has no such key."""
        return self._link().connection.info(key)

    def _link(self) -> Link:
        link = self._current
        if link is not None and link.connection.is_alive():
            return link
        with _lock:
            return self._connect() if self._current is link or self._current is None else self._current

    def _connect(self) -> Link:
        _, server, threads, token = self._key
        if server is not False:
            connection = _native.Connection(self.name, None if server is True else server, True, 0, token)
        else:
            connection = self._parents_server() or _native.Connection(self.name, None, False, threads, None)
        self._current = Link(connection)
        return self._current

    def _parents_server(self) -> _native.Connection | None:
        """After a fork, the buffers that came along lie there."""
        if self._socket is not None:
            with contextlib.suppress(GoneError):
                return _native.Connection("", self._socket, False, 0, None)
        self._socket = None
        return None

    def _address(self) -> str | bool:
        """What another process must pass as `connect` to reach the same bus. This one listens from then on."""
        if self._key[1] is not False:
            return self._key[1]
        with _lock:
            if self._socket is None:
                try:
                    self._socket = self._link().connection.listen()
                except Error as error:
                    raise Error(
                        f"other processes cannot reach this one's buffers ({error}), which takes /proc and a temporary "
                        "folder; to share one, allocate it on gpufs.Device(connect=True)"
                    ) from None
                _devices[self.name, self._socket, 0, None] = self
            return self._socket

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._key[:3]

    def __repr__(self) -> str:
        server = self._key[1]
        return f"gpufs.Device({self.name!r}{'' if server is False else f', connect={server!r}'})"


def _reopen(name: str, server: str | bool, threads: int) -> Device:
    return Device(name, connect=server, threads=threads or None)


def _server_for(connect: str | os.PathLike[str] | bool | None) -> str | bool:
    if connect is None or connect is True:
        connect = os.environ.get("GPUFS") or bool(connect)
    if isinstance(connect, bool):
        return connect
    if isinstance(connect, os.PathLike):
        return "unix!" + os.path.abspath(connect)
    if not isinstance(connect, str):
        raise ArgumentError(f"connect is a server's address, True or False, not {connect!r}")
    # A process that is handed this address may be in another folder.
    path = connect.removeprefix("unix!")
    is_path = path != connect or "/" in path or (path and ":" not in path and "!" not in path)
    return "unix!" + os.path.abspath(path) if is_path and path and not path.startswith("/") else connect


class Checking:
    """How one test under the pytest fixture has its shaders compiled."""

    def __init__(self, subgroup_size: int | None = None, allowed: tuple[str, ...] = ()):
        self.subgroup_size, self.allowed = subgroup_size, allowed
        # For each compile, a function that forgets its code and returns its log.
        self.releases: list[Callable[[], str]] = []


class _Choice:
    default: Device | None = None
    # Under the pytest fixture, what stands in for every device, and how it checks.
    forced: Device | None = None
    checking: Checking | None = None


choice = _Choice()


def use(device: Device | str | None) -> None:
    """Makes it this process's default device. None goes back to the usual default."""
    choice.default = device if device is None or isinstance(device, Device) else Device(device)


def resolve(device: Device | str | None) -> Device:
    if choice.forced is not None:
        return choice.forced
    return as_given(device)


def as_given(device: Device | str | None) -> Device:
    if device is not None:
        return device if isinstance(device, Device) else Device(device)
    if choice.default is None:
        choice.default = Device()
    return choice.default


def listen_for_children() -> None:
    """A child of `fork` uses the devices that its parent serves."""
    for device in list(_devices.values()):
        if device._current is not None:
            device._address()


def forget_links() -> None:
    global _lock
    _lock = threading.RLock()
    for device in _devices.values():
        if device._current is not None:
            device._current.is_inherited, device._current = True, None
