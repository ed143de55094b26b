"""Spreads work on many recordings over this machine's cores, or over a Dask cluster."""

import io
import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import lru_cache
from typing import Any

from topicspot.errors import TopicspotError
from topicspot.recognizer.base import Recognizer, load_recognizer
from topicspot.runtime.cores import n_cores

type Work[T] = Callable[[Sequence[str]], Iterable[T]]  # gives one result for each path, in order
_LEAST_BYTES, _MOST_BYTES, _MOST_FILES = 1 << 19, 1 << 25, 400  # in a batch
_AHEAD = 8  # batches a worker that are asked for before their turn
_work: Work[Any]  # in a fork
_one_at_a_time = threading.Lock()


def _batches(paths: Sequence[str], n_workers: int) -> list[list[str]]:
    """Large batches first and small ones last, so that the workers finish together."""
    sizes = [0] * len(paths)
    for at, path in enumerate(paths):
        with suppress(OSError, ValueError):
            sizes[at] = os.path.getsize(path)
    batches: list[list[str]] = []
    left, room = sum(sizes), 0
    for path, size in zip(paths, sizes, strict=True):
        if room <= 0 or len(batches[-1]) >= _MOST_FILES:
            batches.append([])
            room = min(max(left // (2 * n_workers), _LEAST_BYTES), _MOST_BYTES)
        batches[-1].append(path)
        left, room = left - size, room - size
    return batches


def _in_turn(
    submit: Callable[[list[str]], Any], batches: list[list[str]], n_ahead: int
) -> Iterator[Any]:
    futures: deque[Any] = deque()
    for batch in batches:
        futures.append(submit(batch))
        if len(futures) > n_ahead:
            yield from futures.popleft().result()
    while futures:
        yield from futures.popleft().result()


def _begin_fork(work: Work[Any]) -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _in_fork(batch: list[str]) -> list[Any]:
    return list(_work(batch))


def on_cores[T](work: Work[T], batches: list[list[str]], n_workers: int) -> Iterator[T]:
    """Forks inherit `work`, with its models loaded."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(n_workers, context, _begin_fork, (work,)) as pool:
        try:
            yield from _in_turn(
                lambda each: pool.submit(_in_fork, each), batches, _AHEAD * n_workers
            )
        except BrokenProcessPool:
            raise TopicspotError(
                "a worker died, perhaps for want of memory; try fewer --jobs"
            ) from None
        except BaseException:  # do not wait for batches that nobody wants any more
            for child in multiprocessing.active_children():
                child.kill()
            raise


def _same_recognizer(name: str, fingerprint: str) -> Recognizer:
    if (recognizer := load_recognizer(name)).fingerprint != fingerprint:
        raise TopicspotError(f"a worker has another {name} recogniser; install one version on all")
    return recognizer


def _pack(work: Work[Any], recognizer: Recognizer) -> bytes:
    """The recogniser goes by its name; topic models go whole."""

    class Packer(pickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            if part is recognizer:
                return _same_recognizer, (recognizer.name, recognizer.fingerprint)
            return NotImplemented

    Packer(packed := io.BytesIO()).dump(work)
    return packed.getvalue()


@lru_cache(1)
def _unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


def _on_worker(packed: bytes, batch: list[str]) -> list[Any]:
    with _one_at_a_time:  # threads would gain nothing, and models are not made for them
        return list(_unpack(packed)(batch))


def _on_cluster(packed: bytes, paths: Sequence[str], address: str) -> Iterator[Any]:
    try:
        import distributed
    except ModuleNotFoundError:
        raise TopicspotError("--cluster needs Dask; install topicspot's cluster extra") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise TopicspotError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task, and not scattered, it is made again if the worker that holds it dies.
        shared, n_workers = client.submit(bytes, packed), max(len(client.nthreads()), 1)
        batches = _batches([os.path.abspath(path) for path in paths], n_workers)
        try:
            yield from _in_turn(
                lambda batch: client.submit(_on_worker, shared, batch, pure=False),
                batches,
                _AHEAD * max(n_workers, 32),
            )
        except (dask.KilledWorker, CancelledError, OSError, ImportError) as error:
            raise TopicspotError(f"the cluster has failed: {error}") from None


def spread[T](
    work: Work[T],
    recognizer: Recognizer,
    paths: Sequence[str],
    jobs: int | None,
    cluster: str | None,
) -> Iterator[T]:
    """Yield what `work` makes of each path, in the order given. `work` uses `recognizer`."""
    if cluster and paths:
        return _on_cluster(_pack(work, recognizer), paths, cluster)
    n_workers = (jobs or n_cores()) if len(paths) > 1 else 1
    batches = _batches(paths, n_workers)
    if (n_workers := min(n_workers, len(batches))) <= 1:
        return iter(work(paths))
    return on_cores(work, batches, n_workers)
