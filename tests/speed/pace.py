"""Times an epoch from a bounded run of its steps. The peers' environments import this too."""

import time


class TimeIsUpError(Exception):
    pass


class Pace:
    """Call `step` after each step. The first few are left out, as they pay for lazy set-up."""

    def __init__(self, steps, budget, warm_up=2, wait=lambda: None):
        self._steps, self._budget, self._wait = steps, budget, wait
        self._warm_up = min(warm_up, steps - 1)
        self._done, self._elapsed, self._started = 0, 0.0, time.perf_counter()

    def step(self):
        """Raises TimeIsUpError once the budget is spent, to break out of another's loop."""
        self._done += 1
        if self._done == self._warm_up:
            self._wait()
            self._started = time.perf_counter()
        elif self._done > self._warm_up and (
            self._done == self._steps or time.perf_counter() - self._started > self._budget
        ):
            self._wait()
            self._elapsed = time.perf_counter() - self._started
            if self._done < self._steps:
                raise TimeIsUpError

    def over(self, batches):
        for batch in batches:
            yield batch
            self.step()

    def figures(self):
        timed = self._done - self._warm_up
        return {
            "seconds": self._elapsed / timed * self._steps,
            "steps": self._steps,
            "timed": "whole" if self._done == self._steps else f"extrapolated from {timed} steps",
        }
