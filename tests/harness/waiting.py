"""Waits for a condition. The deadline only ends a hang, so it is far longer than anything should take."""

import time

DEADLINE_SECONDS = 60


def wait_until(condition, what):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value
