"""Who takes part in a round."""

from collections.abc import Iterable
from typing import NamedTuple

from tailflower_core.randomness import derive_seed


class Member(NamedTuple):
    name: str
    node_id: int
    samples: int


def cohort_size(sites: int, fraction: float) -> int:
    return max(1, int(fraction * sites + 0.5))


def draw_cohort(members: Iterable[Member], size: int, *key: int) -> list[Member]:
    """Draw by name, so that node ids and the order of joining don't matter.

    The largest comes first, which keeps workers busy to the end. Replies are added in this order.
    """
    drawn = sorted(members, key=lambda member: derive_seed(*key, member.name, "cohort"))[:size]
    return sorted(drawn, key=lambda member: (-member.samples, member.name))
