"""The `rankwise` command of a wheel, and `python -m rankwise`: both become the native program."""

import os
import sys


def main() -> None:
    # Scripts run with the Python that has this package, even if its environment is not activated.
    os.environ.setdefault("PYTHON_EXEC", sys.executable)
    program = os.path.join(os.path.dirname(__file__), "bin", "rankwise")
    os.execv(program, ["rankwise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
