"""Unfinished files hold phone numbers, so none may outlive its task, even one that is killed."""

from __future__ import annotations

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

FILE_MODE = 0o640


def create_private(path: Path) -> IO[bytes]:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, FILE_MODE), "wb")


def draft_of(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a file that becomes ``path`` if the block ends well."""
    descriptor = _open_nameless(path.parent)
    if descriptor is None:
        return _named_draft(path)
    return _nameless_draft(descriptor, path)


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """Remove a file or folder when the block ends, or when this process dies inside it.

    A killed process runs no clean-up of its own. So a shell waits for our end of a pipe to close, and then removes it.
    """
    command = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"PATH": os.defpath}, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.communicate(b"done\n")


def _open_nameless(folder: Path) -> int | None:
    """Linux has such files on most local disks. NFS and macOS do not."""
    with suppress(AttributeError, OSError):
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, FILE_MODE)
    return None


@contextmanager
def _nameless_draft(descriptor: int, path: Path) -> Iterator[IO[bytes]]:
    with os.fdopen(descriptor, "wb") as out:
        yield out
        _flush_to_disk(out)
        try:
            _link(descriptor, path)
        except FileExistsError:  # A link cannot replace a file, but a rename can.
            draft = _draft_name(path)
            with removed_afterwards(draft):
                _link(descriptor, draft)
                draft.replace(path)


@contextmanager
def _named_draft(path: Path) -> Iterator[IO[bytes]]:
    draft = _draft_name(path)
    with removed_afterwards(draft):
        with create_private(draft) as out:
            yield out
            _flush_to_disk(out)
        draft.replace(path)


def _link(descriptor: int, path: Path) -> None:
    # Python follows the link in /proc to the open file only when it is given src_dir_fd.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def _draft_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


def _flush_to_disk(out: IO[bytes]) -> None:
    out.flush()
    os.fsync(out.fileno())
