"""Runs clang-tidy on each source file whose text, headers or flags it has not yet passed.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'#include ["<](.+?)[">]')


@functools.cache
def own_includes(path: Path) -> frozenset[Path]:
    """The file, and every file of this project that it includes."""
    names = INCLUDE.findall(path.read_text())
    found = [folder / name for name in names for folder in (ROOT, ROOT / "harness/include")]
    return frozenset({path}).union(*(own_includes(each) for each in found if each.is_file()))


def sources_of(unit: Path, build: Path) -> list[Path]:
    """The build merges some files into one unit. Each must also pass by itself."""
    if not unit.is_relative_to(build):
        return [unit]
    names = INCLUDE.findall(unit.read_text())
    return [ROOT / name for name in names if name.endswith(".cpp")]


def tidy(source: Path, arguments: list[str], build: Path, cache: Path) -> bool:
    flags = [flag for flag in arguments if flag.startswith(("-D", "-W", "-std"))]
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", ROOT / "environment.yml", *sorted(own_includes(source))]:
        digest.update(path.read_bytes())
    passed = cache / digest.hexdigest()
    if passed.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", *arguments]
    done = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> None:
    build, cache = map(Path, sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    arguments = {
        source: shlex.split(entry["command"])[1:-1]
        for entry in reversed(entries)
        for source in sources_of(Path(entry["file"]).resolve(), build)
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda each: tidy(*each, build, cache), arguments.items()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
