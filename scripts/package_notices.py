#!/usr/bin/env python3
"""Prints the licences of every crate that is linked into the binaries for a target."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NOTICE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
APACHE = Path(__file__).parent.parent / "LICENSE-APACHE"
RULE = "=" * 80


def cargo(arguments: str, *more: str) -> str:
    return subprocess.check_output(["cargo", *arguments.split(), *more, "--locked"], text=True)


def linked_crates(target: str) -> set[str]:
    tree = cargo("tree -p busbw --edges normal,no-proc-macro --prefix none --target", target)
    return {" ".join(line.split()[:2]) for line in tree.splitlines()}


def notices(crate: Path) -> list[str]:
    """Those in subfolders too: they cover what a crate bundles, such as the DejaVu fonts."""
    files = (path for path in sorted(crate.rglob("*")) if path.is_file() and path.suffix != ".rs")
    return [path.read_text("utf-8").strip() for path in files if NOTICE_NAME.match(path.name)]


def main(target: str) -> None:
    linked = linked_crates(target)
    metadata = json.loads(cargo("metadata --format-version 1 --filter-platform", target))
    holders: dict[str, list[str]] = defaultdict(list)
    print("busbw's binaries contain these crates. Their licence texts follow the list.\n")
    for package in metadata["packages"]:
        name = f"{package['name']} v{package['version']}"
        if name not in linked or package["source"] is None:
            continue
        print(f"{name}: {package['license']}, {package['repository']}")
        texts = notices(Path(package["manifest_path"]).parent)
        if not texts and package["license"] != "MIT OR Apache-2.0":
            sys.exit(f"{name} ships no licence text, and the Apache licence cannot stand for it")
        for text in texts or [APACHE.read_text("utf-8").strip()]:
            holders[text].append(name)
    for text, names in holders.items():
        print("", RULE, *names, RULE, text, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
