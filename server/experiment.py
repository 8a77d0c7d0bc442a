"""What a server knows before any site has joined."""

from collections.abc import Sequence
from dataclasses import dataclass

from tailflower_core.config.settings import Config
from tailflower_core.data.imbalance import frequency_groups
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError, suggest


@dataclass(frozen=True)
class Experiment:
    config: Config
    """Resolved: see `strategies.base.resolving.resolve`."""
    schema: Schema
    test: Samples | None
    fingerprint: str
    """Of all the data that is known here. A run resumes only on the same."""
    class_counts: Sequence[int] | None = None
    """Known to a simulator, and for reports alone."""

    def __post_init__(self) -> None:
        self.groups(None)

    def groups(self, consented_counts: Sequence[int] | None) -> dict[str, list[int]] | None:
        """Head, medium and tail classes: as the config names them, or else by their counts."""
        named, classes = self.config.evaluate.groups, self.schema.classes
        if named is None:
            counts = self.class_counts or consented_counts
            return frequency_groups(counts) if counts else None
        for group, members in named:
            for member in members:
                if member not in classes:
                    raise InputError(
                        f"evaluate.groups.{group}: {member!r} is not a class. "
                        f"{suggest(member, classes)}"
                    )
        return {group: [classes.index(member) for member in members] for group, members in named}
