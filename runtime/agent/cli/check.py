"""`rankwise check`, as `python -c ... LEAST_GPUS nccl`. It calls the driver and NCCL directly, so
it needs only the standard library of Python 3.8."""

from __future__ import annotations

import sys

# The working directory comes first under -c, and a user's array.py there must not shadow Python's.
sys.path[:] = filter(None, sys.path)

import array  # noqa: E402
import contextlib  # noqa: E402
import ctypes  # noqa: E402
import os  # noqa: E402
from typing import Any  # noqa: E402

CANNOT_CHECK = 127
# Enough threads for every multiprocessor, and sums that are exact in 32-bit floats.
SIDE = 1024
BYTES = 4 * SIDE * SIDE
NCCL_FLOAT, NCCL_SUM = 7, 0

# c[row][column] is the sum over k of a[row][k] * b[k][column], with a block for each row.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry multiply(.param .u64 pa, .param .u64 pb, .param .u64 pc) {
  .reg .u32 row, column, k;
  .reg .u64 a, b, c;
  .reg .f32 x, y, sum;
  .reg .pred more;
  mov.u32 row, %ctaid.x;
  mov.u32 column, %tid.x;
  ld.param.u64 a, [pa];
  ld.param.u64 b, [pb];
  ld.param.u64 c, [pc];
  mad.wide.u32 a, row, 4096, a;
  mad.wide.u32 b, column, 4, b;
  mad.wide.u32 c, row, 4096, c;
  mad.wide.u32 c, column, 4, c;
  mov.f32 sum, 0f00000000;
  mov.u32 k, 0;
NEXT:
  ld.f32 x, [a];
  ld.f32 y, [b];
  fma.rn.f32 sum, x, y, sum;
  add.u64 a, a, 4;
  add.u64 b, b, 4096;
  add.u32 k, k, 1;
  setp.lt.u32 more, k, 1024;
  @more bra NEXT;
  st.f32 [c], sum;
  ret;
}
"""


class CheckError(Exception):
    pass


def matrix(rows: list[int], columns: list[int]) -> bytes:
    """The outer product."""
    lines = {row: array.array("f", [row * column for column in columns]) for row in set(rows)}
    return b"".join(lines[row].tobytes() for row in rows)


ROWS, INNER, COLUMNS = ([1 + i % period for i in range(SIDE)] for period in (5, 3, 7))


def product(times: int = 1) -> bytes:
    return matrix([row * times * sum(k * k for k in INNER) for row in ROWS], COLUMNS)


class Driver:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise CheckError(f"the NVIDIA driver does not load: {error}") from None

    def call(self, subject: str, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            reason = (text.value or b"unknown error").decode()
            raise CheckError(f"{subject}: {name} failed with {status}: {reason}")

    def count_gpus(self) -> int:
        count = ctypes.c_int()
        self.call("CUDA does not start", "cuInit", 0)
        self.call("CUDA does not start", "cuDeviceGetCount", ctypes.byref(count))
        return count.value


class Gpu:
    def __init__(self, driver: Driver, index: int) -> None:
        self._driver, self.name = driver, f"GPU {index}"
        device, self._context = ctypes.c_int(), ctypes.c_void_p()
        model = ctypes.create_string_buffer(256)
        self._call("cuDeviceGet", ctypes.byref(device), index)
        self._call("cuDeviceGetName", model, len(model), device)
        self.name += f" ({model.value.decode()})"
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), device)
        self.bind()
        self.result = self._upload(bytes(BYTES))

    def bind(self) -> None:
        self._call("cuCtxSetCurrent", self._context)

    def multiply(self, left: bytes, right: bytes) -> None:
        module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        self.bind()
        self._call("cuModuleLoadData", ctypes.byref(module), KERNEL)
        self._call("cuModuleGetFunction", ctypes.byref(kernel), module, b"multiply")
        operands = [self._upload(left), self._upload(right), self.result]
        addresses = (ctypes.c_void_p * 3)(*map(ctypes.addressof, operands))
        self._call("cuLaunchKernel", kernel, SIDE, 1, 1, SIDE, 1, 1, 0, None, addresses, None)

    def require(self, expected: bytes, what: str) -> None:
        found = ctypes.create_string_buffer(BYTES)
        self.bind()
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", found, self.result, ctypes.c_size_t(BYTES))
        if found.raw != expected:
            pairs = zip(array.array("I", found.raw), array.array("I", expected))  # noqa: B905
            wrong = sum(ours != right for ours, right in pairs)
            raise CheckError(f"{self.name}: {wrong} of {SIDE * SIDE} values of {what} are wrong")

    def _upload(self, data: bytes) -> ctypes.c_void_p:
        address, size = ctypes.c_void_p(), ctypes.c_size_t(len(data))
        self._call("cuMemAlloc_v2", ctypes.byref(address), size)
        self._call("cuMemcpyHtoD_v2", address, data, size)
        return address

    def _call(self, name: str, *arguments: Any) -> None:
        self._driver.call(self.name, name, *arguments)


def load_nccl() -> ctypes.CDLL:
    """The one that pip installed for PyTorch or JAX, else the system's."""
    for folder in [*(os.path.join(path, "nvidia/nccl/lib") for path in sys.path), ""]:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(os.path.join(folder, "libnccl.so.2"))
    print("libnccl.so.2 was not found; --no-nccl leaves out the all-reduce", file=sys.stderr)
    sys.exit(CANNOT_CHECK)


def all_reduce(gpus: list[Gpu]) -> None:
    nccl = load_nccl()
    nccl.ncclGetErrorString.restype = ctypes.c_char_p

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(nccl, name)(*arguments):
            raise CheckError(f"{name} failed: {nccl.ncclGetErrorString(status).decode()}")

    communicators = (ctypes.c_void_p * len(gpus))()
    call("ncclCommInitAll", communicators, len(gpus), None)
    call("ncclGroupStart")
    for index, gpu in enumerate(gpus):
        communicator, count = ctypes.c_void_p(communicators[index]), ctypes.c_size_t(SIDE * SIDE)
        call(
            "ncclAllReduce", gpu.result, gpu.result, count, NCCL_FLOAT, NCCL_SUM, communicator, None
        )
    call("ncclGroupEnd")
    expected = product(times=len(gpus))
    for gpu in gpus:
        gpu.require(expected, "the all-reduce")
    print(f"{len(gpus)} of {len(gpus)} GPUs joined the all-reduce")


def check(least_gpus: int, uses_nccl: bool) -> None:
    driver = Driver()
    count = driver.count_gpus()
    if count < least_gpus:
        raise CheckError(f"only {count} of {least_gpus} GPUs are present")
    gpus = [Gpu(driver, index) for index in range(count)]
    left, right, expected = matrix(ROWS, INNER), matrix(INNER, COLUMNS), product()
    for gpu in gpus:
        gpu.multiply(left, right)
        gpu.require(expected, "the product")
        print(f"{gpu.name} computes the product", flush=True)
    if uses_nccl:
        all_reduce(gpus)


try:
    check(int(sys.argv[1]), bool(sys.argv[2]))
except CheckError as failure:
    sys.exit(str(failure))
