"""Decide when to save and stop: on a signal, or before the wall-time budget runs out."""

import atexit
import os
import signal
import time

from mpirift.runtime.environment import launched

_STARTED = time.monotonic()

#: Why this process should stop; empty while it may go on. Signal handlers do no more than add to it.
requests: set[str] = set()


def catch_signals() -> None:
    """Make USR1, TERM and Ctrl-C ask this process to stop, in place of ending it. A second Ctrl-C does end it."""
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _on_signal)
        # Python drops its handlers as it exits, and a late signal would then replace the exit status.
        atexit.register(signal.signal, number, signal.SIG_IGN)


def _on_signal(number: int, frame: object) -> None:
    requests.add(f"it received {signal.Signals(number).name}")
    if number == signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
        if launched()[1] == 0:
            os.write(2, b"\nmpirift: will save and stop at the next chance. Press Ctrl-C again to quit at once.\n")


class Budget:
    """A limit (s, or None) on the time since the process started."""

    def __init__(self, wall_time: float | None) -> None:
        self._wall_time = wall_time
        self._last_asked: float | None = None
        self._longest_step = 0.0

    def reason_to_stop(self) -> str | None:
        """Return why the run must stop now, or None. Ask at every point where it could stop."""
        if requests:
            return min(requests)
        if self._wall_time is None:
            return None
        now = time.monotonic()
        if self._last_asked is not None:
            self._longest_step = max(self._longest_step, now - self._last_asked)
        self._last_asked = now
        # A step is the time between two calls. Reserve one until the next call, one for the workers to finish their
        # tasks, and a margin for writing the checkpoint.
        reserve = 2 * self._longest_step + min(1 + 0.05 * self._wall_time, 120)
        if now - _STARTED + reserve < self._wall_time:
            return None
        return f"the wall time of {self._wall_time:g} s is nearly used"
