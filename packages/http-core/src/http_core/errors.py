"""The one error that requests raise."""

from dataclasses import dataclass


@dataclass(eq=False)
class HttpError(Exception):
    """A request failed. It holds no credential, header or raw body, so it is safe to log."""

    method: str
    path: str
    status: int | None
    """``None`` when no answer came."""
    reason: str
    attempts: int = 1

    def __str__(self) -> str:
        status = "" if self.status is None else f" with status {self.status}"
        attempts = "" if self.attempts == 1 else f" after {self.attempts} attempts"
        return f"{self.method} {self.path} failed{status}{attempts}: {self.reason}"


@dataclass(eq=False)
class TransientError(HttpError):
    """A failure that another attempt may not meet."""

    retry_after: str | None = None
