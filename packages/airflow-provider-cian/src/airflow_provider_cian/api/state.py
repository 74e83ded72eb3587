"""Small values shared by the task processes of one OS user on one host.

They only save work, so a value that is old, corrupt or dated in the future counts as absent.
"""

from __future__ import annotations

import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import msgspec

MAX_AGE_SECONDS = 24 * 3600
FILE_LOCK_TIMEOUT_SECONDS = 300.0


class UnsafeFolderError(Exception):
    """Another user could read or change the shared values."""


class SharedValue:
    """One value in a private file. The key is hashed, so it may hold a token."""

    def __init__(self, *key: object) -> None:
        self._path = _folder() / hashlib.sha256(repr(key).encode()).hexdigest()

    def get(self, kind: Any) -> Any:
        """Return the value if it is fresh and of this type, else ``None``."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            if _is_fresh(self._path):
                return msgspec.json.decode(self._path.read_bytes(), type=kind)
        return None

    def set(self, value: object) -> None:
        self._path.write_bytes(msgspec.json.encode(value))

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    @contextmanager
    def locked(self, timeout: float) -> Iterator[None]:
        """Keep other threads and processes out. After ``timeout`` go ahead anyway: the holder may be frozen."""
        lock = filelock.FileLock(self._path.with_suffix(".lock"))
        with suppress(filelock.Timeout):
            lock.acquire(timeout=timeout, poll_interval=0.005)
        try:
            yield
        finally:
            lock.release()


def lock_file(path: str) -> AbstractContextManager[None]:
    """Keep this host's other tasks away from an output file."""
    return SharedValue("file", path).locked(FILE_LOCK_TIMEOUT_SECONDS)


def remove_expired() -> None:
    for path in _folder().iterdir():
        with suppress(OSError):
            if not _is_fresh(path):
                path.unlink()


def _is_fresh(path: Path) -> bool:
    age = time.time() - path.stat().st_mtime
    return -1 < age < MAX_AGE_SECONDS  # A file's clock may be a little ahead of ours.


def _folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"airflow-provider-cian-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    is_our_folder = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
    is_open_to_others = found.st_mode & 0o077
    if not is_our_folder or is_open_to_others:
        raise UnsafeFolderError(f"{folder} is not a folder private to this user. Remove it, or set TMPDIR.")
    return folder
