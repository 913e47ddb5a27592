"""The testbed's hosts, for the benchmarks that are written in Python."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jobs import REPOSITORY, Command, run

TESTBED = REPOSITORY / "tests/testbed/testbed"
os.environ.setdefault("TESTBED_PREFIX", f"laggard-{os.getpid()}-")
# A run from which a hypervisor took more of the cores' time than this is repeated.
MAX_STOLEN_SHARE = 0.03


@contextlib.contextmanager
def network(shape: Command) -> Iterator[None]:
    """Sets the testbed up with these arguments, and takes it down afterwards."""
    try:
        run([TESTBED, *shape], REPOSITORY)
        yield
    finally:
        run([TESTBED, "down"], REPOSITORY)


def compile_workload(name: str, folder: Path) -> Path:
    run(["mpicc.openmpi", "-O2", "-g", "-o", name, REPOSITORY / f"workloads/{name}.c"], folder)
    return folder / name


def cpu_ticks() -> list[int]:
    """The first eight columns of /proc/stat, of which the last is the stolen time."""
    return [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]


def is_disturbed(ticks_before: list[int]) -> bool:
    spent = [now - before for now, before in zip(cpu_ticks(), ticks_before)]
    return spent[-1] > MAX_STOLEN_SHARE * sum(spent)
