import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RANKWISE_BUILD_DIR", REPO / "build"))
IS_SANITIZED = BUILD.name.endswith("san")
