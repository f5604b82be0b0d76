"""Progress of long stages: a bar in a terminal, a line now and then in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 20
_MOST_READERS = 16
_WORTH_THREADS = 4


def track[T](items: Iterable[T], total: int, what: str, at_once: int = 1) -> Iterator[T]:
    """Yield finished items, of which ``at_once`` are worked on at a time."""
    started = reported = time.monotonic()
    log.info("%s: %d to do", what, total)
    for done, item in enumerate(tqdm(items, what, total, leave=False, disable=None), 1):
        yield item
        now = time.monotonic()
        if not sys.stderr.isatty() and now - reported > _SECONDS_BETWEEN_LINES and done < total:
            left = (now - started) / max(done, min(at_once, total)) * (total - done)
            log.info("%s: %d of %d, about %s left", what, done, total, tqdm.format_interval(left))
            reported = now
    log.info("%s: done in %.1f s", what, time.monotonic() - started)


def map_subjects[T](function: Callable[[int], T], subjects: int, what: str) -> list[T]:
    """Call ``function`` on each row number, on all cores. Inflating and NumPy release the GIL."""
    if subjects < _WORTH_THREADS:
        return [function(row) for row in range(subjects)]
    pool = ThreadPoolExecutor(min(cpu_count(), _MOST_READERS))
    try:
        with threadpool_limits(1):
            return list(track(pool.map(function, range(subjects)), subjects, what))
    finally:
        pool.shutdown(cancel_futures=True)
