"""Runs a kernel on as many threads as torch has."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch


@functools.cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


def share_out(count: int, work: Callable[[int, int], None], is_small: bool = False) -> None:
    """Cut a range into a part for each thread."""
    threads = 1 if is_small else torch.get_num_threads()
    own, *others = itertools.pairwise(count * n // threads for n in range(threads + 1))
    jobs = [_helpers(threads).submit(work, *part) for part in others]
    work(*own)
    for job in jobs:
        job.result()
