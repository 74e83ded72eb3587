"""A ``Folder`` in object storage."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

from ...api.state import lock_file


class RemoteFolder:
    """``path`` is the ``ObjectStoragePath`` of ``url``."""

    def __init__(self, url: str, path: Any) -> None:
        self._url = url.rstrip("/")
        self._prefix = path.path.rstrip("/")
        self._store = path.fs  # Resolved now, in the task's own thread, because it reads an Airflow connection.

    def url(self, name: str) -> str:
        return f"{self._url}/{name}"

    def exists(self, name: str) -> bool:
        with self._key_of(name) as key:
            return bool(self._store.exists(key))

    def names_in(self, subfolder: str) -> list[str]:
        keys = []
        with self._key_of(subfolder) as prefix, suppress(FileNotFoundError):
            keys = self._store.ls(prefix, detail=False)
        return sorted(f"{subfolder}/{key.rpartition('/')[2]}" for key in keys)

    def read(self, name: str) -> bytes | None:
        with self._key_of(name) as key, suppress(FileNotFoundError):
            return bytes(self._store.cat_file(key))
        return None

    def remove(self, name: str) -> None:
        with self._key_of(name) as key, suppress(FileNotFoundError):
            self._store.rm_file(key)
        if self.exists(name):
            raise OSError(f"the store accepted the removal of {self.url(name)}, but still has it")

    def create(self, name: str, content: bytes) -> None:
        try:
            self._upload(name, content, mode="create")
        except OSError:
            # Either the file exists, or this store or library cannot write conditionally. Each has its own errors
            # for both, so look instead. Any other trouble shows in the plain write.
            if not self.exists(name):
                self._upload(name, content)

    def locked(self, name: str) -> AbstractContextManager[None]:
        return lock_file(f"{self._prefix}/{name}")

    @contextmanager
    def replacing(self, name: str) -> Iterator[IO[bytes]]:
        # Not the store's own open(): closing that after an error would publish half a file.
        out = io.BytesIO()
        yield out
        content = out.getvalue()
        self._upload(name, content)
        # A proxy or a look-alike store may answer 200 and keep nothing. A size alone could be the old file's.
        if self.read(name) != content:
            raise OSError(f"the store accepted {self.url(name)}, but does not have what was sent")

    def remove_drafts(self, name: str) -> None:
        """There are none: a file is uploaded only when it is finished."""

    def _upload(self, name: str, content: bytes, **options: str) -> None:
        with self._key_of(name) as key:
            self._store.pipe_file(key, content, **options)

    @contextmanager
    def _key_of(self, name: str) -> Iterator[str]:
        """Give the key for one request. A library's bare "Internal Server Error" would be taken for Cian's."""
        key = f"{self._prefix}/{name}"
        self._store.invalidate_cache(key)  # Other tasks write here too.
        try:
            yield key
        except Exception as error:
            kind = PermissionError if isinstance(error, PermissionError) else OSError
            raise kind(f"the store failed at {self.url(name)}: {error}") from None
