"""Lets `rankwise stacks` ask a rank where it stands. The agent puts it on PYTHONPATH.

Any Python 3 of the user's image may load it, so it needs nothing but the standard library.
"""

import os
import sys

SIGNAL = 60  # as in stacks.cpp


def offer() -> None:
    """The file's name tells the agent's command whose stack it gets."""
    if "RANKWISE_AGENT_SOCKETS" not in os.environ or "LOCAL_WORLD_SIZE" not in os.environ:
        return
    try:
        import faulthandler

        path = "/dev/shm/rankwise-stack-" + os.environ["RANK"] + "-" + str(os.getpid())
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        os.unlink(path)
        # Reading the frames of a thread that runs on can crash the interpreter.
        faulthandler.register(SIGNAL, descriptor, all_threads=False)
    except (ImportError, KeyError, OSError):
        pass  # `rankwise stacks` says that this rank offers none


def load_the_images_own() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules["rankwise_stacks"] = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours
        if error.name != __name__:
            raise


offer()
load_the_images_own()
