"""A place for files that appear whole or not at all."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from typing import IO, Protocol

from ..._compat import AirflowFailException, object_storage_path, require_extra
from .local import LocalFolder
from .remote import RemoteFolder


class Folder(Protocol):
    """A local folder, or a prefix in object storage. Names are relative to it."""

    def url(self, name: str) -> str:
        """The file's full path, in the form in which the folder was given."""

    def exists(self, name: str) -> bool: ...

    def names_in(self, subfolder: str) -> list[str]:
        """The names of the files in a subfolder, which need not exist."""

    def read(self, name: str) -> bytes | None:
        """The file's content, or ``None`` if there is no such file."""

    def remove(self, name: str) -> None: ...

    def create(self, name: str, content: bytes) -> None:
        """Write a small file unless it exists. Of two hosts that try at once, one wins."""

    def locked(self, name: str) -> AbstractContextManager[None]:
        """Keep this host's other tasks away from a file."""

    def replacing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Open a draft that takes the file's place if the block ends well. Hold ``locked`` around it."""

    def remove_drafts(self, name: str) -> None:
        """Remove what a writer of this file left when its whole host went down. Hold ``locked`` around it."""


def open_folder(location: object, parameter: str) -> Folder:
    """Read the operator's parameter of this name: a path, a URL or an ``ObjectStoragePath``."""
    root = str(location or "").strip().removeprefix("file://")
    if not root:
        raise AirflowFailException(f"{parameter} is empty.")
    if "://" in root:
        return _open_remote(location, root)
    if re.match(r"\w{2,}:[/\\]", root):
        raise AirflowFailException(
            f"{parameter} looks like a URL without its '://': {root!r}. pathlib.Path does that to a URL."
        )
    return LocalFolder(root)


def _open_remote(location: object, url: str) -> Folder:
    if url.startswith("s3://"):
        require_extra("s3", "s3fs")
    if isinstance(location, str):
        location = object_storage_path(url)
    return RemoteFolder(url, location)
