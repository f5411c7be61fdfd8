import time


def wait_until(read, accept=bool, timeout=90):
    """Returns the first result of `read` that `accept` takes; fails with the last one seen."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not accept(value := read()):
        assert time.monotonic() < deadline, f"after {timeout} s, still: {value}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return value
