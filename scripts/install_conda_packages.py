"""Installs the conda-forge packages of a list into a folder, on a machine that has no conda."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(requirements: Path, folder: Path) -> None:
    lines = requirements.read_text().splitlines()
    wanted = [line for line in lines if line and not line.startswith("#")]
    packages = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(packages, folder.resolve(), show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
