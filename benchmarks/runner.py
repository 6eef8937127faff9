"""Runs the cases of one domain and size. Each such group gets a process, and so its own memory."""

import ctypes
import gc
import json
import sys
import tempfile
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

from benchmarks import table
from benchmarks.cases import BENCHES, chosen
from benchmarks.figures import Case, Unavailable
from benchmarks.sizes import FP32
from mithridate.engine.devices import fast_dtype

# The libraries read these as they load, so the parent sets them.
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def hide_bfloat16() -> None:
    """Torch asks the processor itself about bfloat16, whatever `AVX2_ONLY` allows."""
    torch.cpu._is_avx512_bf16_supported = lambda: False
    if (dtype := fast_dtype(torch.device("cpu"))) != torch.float32:
        raise RuntimeError(f"without bfloat16 instructions, Mithridate still chose {dtype}")


def release_memory() -> None:
    """Or a case's peak would include what the allocator kept from earlier ones."""
    gc.collect()
    with suppress(OSError, AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def rows_of(case: Case, bench, size: str) -> Iterator[dict]:
    release_memory()
    try:
        for figure in case.measure(bench, *case.arguments):
            yield table.row_of(case.name, size, figure)
    except Unavailable as reason:
        yield {"case": case.name, "size": size, "note": f"not run: {reason}"}
    except Exception as error:  # the other cases still have something to tell
        traceback.print_exc()
        yield {"case": case.name, "size": size, "failed": True, "note": f"FAILED: {error!r:.200}"}


def run(options: Namespace, domain: str, size: str, log: Path) -> None:
    if size == FP32:
        hide_bfloat16()
    earlier = table.read(log)
    with tempfile.TemporaryDirectory(prefix="mithridate-bench-") as folder:
        bench = BENCHES[domain](options, size, Path(folder))
        bench.warm_up()
        for case in chosen(domain, size, options.only):
            for row in rows_of(case, bench, size):
                row |= table.growth(row, earlier) | {"threads": torch.get_num_threads()}
                print(table.line(row), flush=True)
                for file in filter(None, (log, options.save)):
                    table.append(file, row | {"started": options.started})


if __name__ == "__main__":
    run(Namespace(**json.loads(sys.argv[1])), *sys.argv[2:4], Path(sys.argv[4]))
