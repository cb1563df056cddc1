"""Keeps a checkpoint from sitting in memory beside the converted weights that are made from it."""

import collections
import ctypes
import mmap
import sys

import torch


class SpentWeights:
    """transformers maps a checkpoint whole, so each page that is read stays until all are done."""

    def __init__(self, model: torch.nn.Module) -> None:
        parameters = model.named_parameters(remove_duplicate=False)
        self._users = collections.Counter(weight.data_ptr() for _, weight in parameters)

    def release(self, weight: torch.Tensor) -> None:
        """Give its pages back, once no part of the model needs it. It must not be read again."""
        start = weight.data_ptr()
        self._users[start] -= 1
        if self._users[start] or sys.platform != "linux" or not weight.is_contiguous():
            return
        # Its first and last page may hold some of another weight.
        first = start + -start % mmap.PAGESIZE
        length = (start + weight.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
        libc = ctypes.CDLL(None)
        if length > 0:
            libc.madvise(ctypes.c_void_p(first), ctypes.c_size_t(length), mmap.MADV_DONTNEED)
        libc.malloc_trim(0)  # The copies that converting it took would stay as holes in the heap.
