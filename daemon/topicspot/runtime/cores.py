"""How many processes to spread work over."""


def n_cores() -> int:
    """Return how many cores this process may use, given `taskset` and a container's quota."""
    from joblib import cpu_count  # too slow an import for a scan of one file

    return int(cpu_count())


def n_workers(wanted: int | None) -> int:
    """Return how many workers a daemon has. Its own process cannot feed many more than 16."""
    return wanted or min(n_cores(), 16)
