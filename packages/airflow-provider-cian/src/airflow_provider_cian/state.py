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
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import msgspec

from ._compat import AirflowException

MAX_AGE_SECONDS = 24 * 3600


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


def remove_expired() -> None:
    for path in _folder().iterdir():
        with suppress(OSError):
            if not _is_fresh(path):
                path.unlink()


def _is_fresh(path: Path) -> bool:
    modified = path.stat().st_mtime
    return -1 < time.time() - modified < MAX_AGE_SECONDS


def _folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"airflow-provider-cian-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise AirflowException(f"{folder} is not a folder private to this user. Remove it, or set TMPDIR.")
    return folder
