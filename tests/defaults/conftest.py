"""These tests hold gpufs to "the whole, right result, or a message that names the cause", under default settings."""

import pytest
from command import Command


@pytest.fixture
def gpufs(binary, tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("GPUFS_CACHE", "none")
    for name in "GPUFS", "GPUFS_TOKEN":
        monkeypatch.delenv(name, raising=False)
    command = Command(binary)
    yield command
    command.close()
