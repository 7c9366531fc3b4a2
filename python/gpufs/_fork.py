"""Lets a child of `fork` use its parent's devices and buffers."""

import os
import warnings
from collections.abc import Callable
from functools import partial

from ._device import forget_links, listen_for_children
from ._errors import Error, GoneError
from ._storage import Storage, forget_copies, storages


def register() -> None:
    os.register_at_fork(before=_prepare, after_in_child=forget_links)
    os.register_at_fork(after_in_child=forget_copies)


def _max_mappings() -> int:
    try:
        with open("/proc/sys/vm/max_map_count") as file:
            return int(file.read())
    except OSError:
        return 65530


def _prepare() -> None:
    # Shared pages may split a mapping in three, and half of the process's mappings are left to the program.
    failure, room = None, _max_mappings() // 4

    def share(storage: Storage) -> None:
        nonlocal room
        if storage._memory is None or storage._device is None:
            return
        if storage._device._key[1] is False and storage._memory.pointer() is not None:
            room -= 1
            if room < 0 and storage.pages == "private":
                raise Error("earlier views of the newest are copies there, for want of mappings (see vm.max_map_count)")
        if storage.pages == "private":
            storage._memory.prepare_for_fork()
            storage.pages = "shared"

    steps: list[Callable[[], None]] = [listen_for_children, *(partial(share, storage) for storage in storages())]
    for step in steps:
        try:
            step()
        except GoneError:
            pass
        except Error as error:
            failure = error
    # Nothing can stop the fork.
    if failure is not None:
        warnings.warn(f"gpufs: a forked child cannot use all of its parent's buffers: {failure}", RuntimeWarning, 2)
