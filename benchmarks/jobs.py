"""Running and timing jobs, for the benchmarks that are written in Python."""

import contextlib
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 600
LAUNCHER_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}

Command = Sequence[str | Path]
Environment = Mapping[str, str]


def run(words: Command, folder: Path, environment: Environment | None = None) -> str:
    """Returns what a command printed, and ends the benchmark if it fails."""
    result = subprocess.run(
        words,
        cwd=folder,
        env={**LAUNCHER_SETTINGS, **os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))} failed in {folder}:\n{result.stdout}{result.stderr}")
    return result.stdout


def wall_seconds(words: Command, folder: Path, environment: Environment | None = None) -> float:
    start = time.monotonic()
    run(words, folder, environment)
    return time.monotonic() - start


@contextlib.contextmanager
def holding(lock: Path | None) -> Iterator[None]:
    with open(lock or os.devnull, "a") as file:
        if lock:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def find_laggard() -> Path:
    """The binary that LAGGARD names, or else a release build."""
    if "LAGGARD" in os.environ:
        return Path(os.environ["LAGGARD"]).resolve()
    subprocess.run(["cargo", "build", "--quiet", "--release", "-p", "laggard"], cwd=REPOSITORY, check=True)
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/laggard"
