"""`install_conda.py PREFIX PACKAGE...`: makes a conda-forge environment without a conda program."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def make_environment(prefix: str, packages: list[str]) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(make_environment(sys.argv[1], sys.argv[2:]))
