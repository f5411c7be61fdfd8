import functools
import subprocess
import sys

_COUNT = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0)
driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


@functools.cache
def gpu_count():
    """Asks in another process, so that this one does not start CUDA."""
    result = subprocess.run([sys.executable, "-c", _COUNT], capture_output=True, text=True)
    return int(result.stdout) if result.returncode == 0 else 0


def own_nccl_host(rank):
    """NCCL lets ranks share a GPU if these make them seem to be on different hosts."""
    return {
        "NCCL_HOSTID": f"test-host-{rank}",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_NET": "Socket",
        "NCCL_IB_DISABLE": "1",
    }
