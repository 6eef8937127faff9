"""The few array operations whose fastest form depends on the processor.

Numerical code is written once, in torch, on top of these.
"""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")
OUT_OF_MEMORY = (MemoryError, torch.OutOfMemoryError)
MAX_HALVINGS = 7
CPU_TILE, GPU_TILE, MIN_TILE = 1024, 8192, 64
TILES_HELD = 64  # a step may hold so many tiles of scores at once, beside the model


@dataclass
class Ration:
    """What the call in hand may use. It is the whole process's, as the call's threads share it."""

    gpu_share: float = 1.0
    halvings: int = 0


RATION = Ration()


@contextmanager
def rationed(gpu_share: float, halvings: int) -> Iterator[None]:
    RATION.gpu_share, RATION.halvings = gpu_share, halvings
    try:
        yield
    finally:
        RATION.gpu_share, RATION.halvings = 1.0, 0


def shrunk(count: int) -> int:
    """A batch's size, halved once for each time that the worker has run out of memory."""
    return max(1, count >> RATION.halvings)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = has_onednn() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@functools.cache
def has_onednn() -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return on_x86 and torch.backends.mkldnn.is_available()


def inner(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. On x86, float32 goes to oneDNN, as torch's default MKL is slow on AMD."""
    if left.is_cpu and left.dtype == torch.float32 and has_onednn():
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return left @ right.T


def rounded(count: int) -> int:
    """A little more, as oneDNN compiles and keeps a kernel for each shape that it meets."""
    step = 2 ** max(2, count.bit_length() - 5)
    return -(-count // step) * step


def padded(rows: Tensor, dtype: torch.dtype | None = None, count: int | None = None) -> Tensor:
    """With zero rows added, up to `count` or else a `rounded` number."""
    if (count := count or rounded(len(rows))) == len(rows):
        return rows.to(dtype)
    longer = rows.new_empty((count, *rows.shape[1:]), dtype=dtype)
    longer[: len(rows)], longer[len(rows) :] = rows, 0
    return longer


def affine(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """`rows @ weight.T + bias` for any number of rows, with the weights laid out once."""
    weight, bias = weight.detach().contiguous(), None if bias is None else bias.detach()
    if not (weight.is_cpu and has_onednn()) or weight.dtype == torch.float64:
        return lambda rows: torch.nn.functional.linear(rows.to(weight.dtype), weight, bias)
    dtype = weight.dtype
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, tile_rows(weight.device))

    def product(rows: Tensor) -> Tensor:
        tall = padded(rows, dtype)
        return torch.ops.mkldnn._linear_pointwise(tall, packed, bias, "none", [], "")[: len(rows)]

    return product


def full_precision() -> AbstractContextManager[None]:
    """By default cuDNN multiplies float32 with ten bits of mantissa, and in any order."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def add_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """`table[ids] += rows`, with repeated ids summed in the same order every time."""
    if table.is_cuda:
        table.index_put_((ids,), rows, accumulate=True)  # index_add_ races there
    else:
        table.index_add_(0, ids, rows)


def tile_rows(device: torch.device) -> int:
    """The side of a square of scores that suits the device: a core's cache, or a GPU's memory."""
    side = CPU_TILE
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory * RATION.gpu_share
        side = min(GPU_TILE, 2 ** int(math.log2(memory / 4 / TILES_HELD) / 2))
    return max(MIN_TILE, shrunk(side))


def spread(function: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """`map`, with each core taking whole items. Splitting each operation scales far worse."""
    threads = torch.get_num_threads()
    if device.type == "cuda" or min(threads, len(items)) <= 1:
        return list(map(function, items))
    with lanes(min(threads, len(items))) as executor:
        return list(executor.map(function, items))


@contextmanager
def lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """So many threads, among which torch's cores are divided."""
    threads = torch.get_num_threads()

    def take_a_share() -> None:
        torch.get_num_threads()  # a thread's first call resets its count to the process's
        torch.set_num_threads(max(1, threads // count))

    executor = ThreadPoolExecutor(count, initializer=take_a_share)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def replayable(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """`step`, recorded as one CUDA graph where launching its small kernels would dominate.

    The step must keep to fixed tensors and shapes. It may be run once here, to warm up.
    """
    if device.type != "cuda":
        return step
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def sparse_rows(starts: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)


@dataclass(frozen=True)
class RowPairs:
    """Inner products of chosen pairs of a matrix's rows, without gathering the rows."""

    pattern: Tensor  # sparse CSR, with one entry per distinct pair
    left: Tensor
    right: Tensor

    @classmethod
    def of(cls, left: Tensor, right: Tensor, rows: int, like: Tensor) -> tuple["RowPairs", Tensor]:
        """The distinct unordered pairs, and the position of each given pair among them."""
        keys = torch.minimum(left, right) * rows + torch.maximum(left, right)
        keys, positions = keys.unique(return_inverse=True)
        left, right = keys // rows, keys % rows
        starts = torch.searchsorted(left, torch.arange(rows + 1, device=keys.device))
        pattern = sparse_rows(starts, right, like.new_zeros(len(keys)), (rows, rows))
        return cls(pattern, left, right), positions

    def products(self, matrix: Tensor, other: Tensor | None = None) -> Tensor:
        """With `other`, each pair's later row is taken from there."""
        other = matrix if other is None else other
        return torch.sparse.sampled_addmm(self.pattern, matrix, other.T, beta=0).values()

    def scales(self, factors: Tensor) -> Tensor:
        """What the products are multiplied by when the rows are, by a column of `factors`."""
        return factors.take(self.left) * factors.take(self.right)
