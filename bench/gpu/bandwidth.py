"""Measures a CUDA card's bandwidth by the driver's own copies, counting bytes read and written."""

import argparse
import ctypes
import json
import os
import time
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from bench.markdown import number
from bench.process import BenchError, positive, run_main

_ROUNDS = 5  # The fastest counts: a card that was idle takes a while to raise its clocks.
_COPIES = 20  # Enough to hide the wait for the last one.


def gigabytes_per_second(ordinal: int, size: int) -> float:
    driver = ctypes.CDLL(os.environ.get("CULET_CUDA_DRIVER") or "libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if result := driver[name](*arguments):
            raise BenchError(f"{name} failed with error {result}")

    device, context, stream = c_int(), c_void_p(), c_void_p()
    source, target = c_uint64(), c_uint64()
    call("cuInit", 0)
    call("cuDeviceGet", byref(device), ordinal)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", byref(stream), 1)  # Non-blocking.
    call("cuMemAlloc_v2", byref(source), c_size_t(size))
    call("cuMemAlloc_v2", byref(target), c_size_t(size))
    seconds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        for _ in range(_COPIES):
            call("cuMemcpyDtoDAsync_v2", target, source, c_size_t(size), stream)
        call("cuStreamSynchronize", stream)
        seconds.append(time.perf_counter() - start)
    return 2 * size * _COPIES / min(seconds) / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.bandwidth", description=__doc__)
    parser.add_argument("ordinal", type=int, help="the N of cuda:N")
    parser.add_argument("mebibytes", type=positive, help="of a copy; far more than the cache holds")
    parser.add_argument("json", type=Path, help="a file for the result")
    options = parser.parse_args()
    rate = gigabytes_per_second(options.ordinal, options.mebibytes << 20)
    options.json.write_text(json.dumps({"copy_gb_per_s": rate}) + "\n")
    print(f"{number(rate)} GB/s")
    return 0


if __name__ == "__main__":
    run_main(main)
