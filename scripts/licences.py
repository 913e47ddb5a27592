"""Prints the licences of the third-party code in the executable and its probe.

Usage: licences.py TARGET
"""

import json
import subprocess
import sys
from pathlib import Path

NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*words: str) -> str:
    command = ["cargo", *words, "--locked"]
    return subprocess.check_output(command, encoding="utf-8")


def linked(target: str) -> set[tuple[str, str]]:
    """The names and versions of the crates that are not only for building."""
    tree = cargo(
        "tree", "--package=laggard", "--package=laggard-probe",
        "--edges=normal,no-proc-macro", "--prefix=none", f"--target={target}",
    )
    lines = [line.split() for line in tree.splitlines() if line]
    return {(words[0], words[1].removeprefix("v")) for words in lines}


def texts(folder: Path) -> list[str]:
    files = [
        file for file in sorted(folder.iterdir())
        if file.is_file() and file.name.upper().startswith(NAMES)
    ]
    return [file.read_text("utf-8").strip() for file in files]


def main(target: str) -> None:
    wanted = linked(target)
    metadata = cargo(
        "metadata", "--format-version=1", f"--filter-platform={target}"
    )
    holders: dict[str, list[str]] = {}
    print("Laggard contains Rust's standard library (MIT OR Apache-2.0,")
    print("The Rust Project Developers) and the crates below.\n")
    for crate in json.loads(metadata)["packages"]:
        name, version = crate["name"], crate["version"]
        if not crate["source"] or (name, version) not in wanted:
            continue
        if not crate["license"]:
            sys.exit(f"{name} declares no licence; replace it")
        own = texts(Path(crate["manifest_path"]).parent)
        print(f"{name} {version}: {crate['license']}, {crate['repository']}")
        if not own:
            authors = ", ".join(crate["authors"]) or "its authors"
            print(f"    By {authors}, under that licence's standard text.")
        for text in own:
            holders.setdefault(text, []).append(f"{name} {version}")
    for text, crates in holders.items():
        print(f"\n{'=' * 79}\n{', '.join(crates)}\n{'=' * 79}\n\n{text}")


if __name__ == "__main__":
    main(sys.argv[1])
