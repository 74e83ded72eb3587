"""What one collection is asked to do."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime

from dagrun_proxy.engine.marks import Marks, distrusted_aliases, not_announced_since
from dagrun_proxy.engine.settings import Settings
from dagrun_proxy.models import ObservationWindow


@dataclass(frozen=True)
class Assignment:
    """The windows to read, and the liberties to take.

    Attributes:
        windows: The completion times to read, by alias.
        trusted: Aliases whose job and proxy were checked recently. They are checked only before a write.
        distrusted: Aliases whose DAG was recently seen without our tag. They are refused.
        announce_from: For each alias with an asset, the moment from which its successes are announced.
        repairs_anywhere: Also look for damaged proxy runs outside the windows.
        after_an_edit: Also look for runs that were delivered under an earlier `align`.
        synthesises: Fill gaps, where a subscription asks for that.
        skips_before_start: Pass over partitions before a proxy's `start_date`, instead of reporting them.
    """

    windows: Mapping[str, ObservationWindow]
    trusted: Set[str] = frozenset()
    distrusted: Set[str] = frozenset()
    announce_from: Mapping[str, datetime] = field(default_factory=dict)
    repairs_anywhere: bool = False
    after_an_edit: bool = False
    synthesises: bool = True
    skips_before_start: bool = False

    @classmethod
    def for_window(cls, window: ObservationWindow, settings: Settings, marks: Marks) -> "Assignment":
        """Read exactly `window` for every alias. The marks only tell what to refuse and what to announce."""
        return cls(
            windows=dict.fromkeys(settings.by_alias, window),
            distrusted=distrusted_aliases(marks, datetime.now(UTC)),
            announce_from=not_announced_since(marks),
            after_an_edit=True,
        )

    @property
    def unchecked(self) -> list[str]:
        return [alias for alias in self.windows if alias not in self.trusted]
