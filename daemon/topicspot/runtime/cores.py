"""How many processes to spread work over."""

import os


def n_cores() -> int:
    """Return how many cores this process may use; `taskset` and cpusets are honoured."""
    return len(os.sched_getaffinity(0))


def n_workers(wanted: int | None) -> int:
    """Return how many workers a daemon has. Its own process cannot feed many more than 16."""
    return wanted or min(n_cores(), 16)
