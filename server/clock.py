"""Time, as the round loop sees it."""

import heapq
import time


class Clock:
    is_real = True

    def now(self) -> float:
        return time.monotonic()

    def wait(self, until: float) -> None:
        """Pause until it is worth looking again, and not past `until`."""
        time.sleep(min(max(until - self.now(), 0), 0.02))


class VirtualClock(Clock):
    """Moves only when the loop waits, so that no simulated result depends on a machine's speed."""

    is_real = False

    def __init__(self) -> None:
        self._now = 0.0
        self._alarms: list[float] = []

    def now(self) -> float:
        return self._now

    def alarm(self, at: float) -> None:
        """Something will happen then."""
        heapq.heappush(self._alarms, at)

    def wait(self, until: float) -> None:
        ringing = self._alarms and self._alarms[0] <= until
        self._now = max(self._now, heapq.heappop(self._alarms) if ringing else until)
