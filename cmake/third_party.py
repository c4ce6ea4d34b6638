"""Finds the packages that a build by pip needs: in an sdist's tree, or else from conda-forge.

As a script, it prints the folder of the C++ libraries.
"""

import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Bundle:
    """Some files of some conda-forge packages, with their licences under licenses/."""

    name: str
    environment_file: str
    # The bundle holds the packages after the line with this text, and none that they depend on.
    mark: str
    # Only the packages after the line with this text are installed.
    install_mark: str
    # Matches the files to keep. Its first group is a file's path in the bundle.
    files: str

    @property
    def place_in_sdist(self) -> str:
        return f"third_party/{self.name}"

    @property
    def is_carried(self) -> bool:
        return (ROOT / self.place_in_sdist).is_dir()

    def folder(self) -> Path:
        """Where the bundle lies. Outside an sdist's tree, the first call fetches it."""
        if self.is_carried:
            return ROOT / self.place_in_sdist
        prefix = self._environment()
        recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
        folder = prefix / f"bundle-{recipe}"
        with (prefix / "bundle.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                partial = folder.with_suffix(".part")
                shutil.rmtree(partial, ignore_errors=True)
                self._gather(prefix, partial)
                partial.rename(folder)
        return folder

    def packages(self) -> list[str]:
        text = (ROOT / self.environment_file).read_text()
        return re.findall(r"^  - ([\w.-]+)", text[text.index(self.mark) :], re.M)

    def _environment(self) -> Path:
        script = 'source ci/environments.sh && environment "$@"'
        command = ["bash", "-c", script, "-", self.name, self.environment_file, self.install_mark]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"rankcheck: could not fetch {self.place_in_sdist}; an sdist needs no network")
        return Path(done.stdout.strip())

    def _gather(self, prefix: Path, folder: Path) -> None:
        records = [json.loads(each.read_text()) for each in prefix.glob("conda-meta/*.json")]
        by_name = {record["name"]: record for record in records}
        index = ["| Package | Version | Licence |", "|---|---|---|"]
        for name in self.packages():
            record = by_name[name]
            kept = [match for file in record["files"] if (match := re.fullmatch(self.files, file))]
            if not kept:
                sys.exit(f"rankcheck: {name} has no file that {self.place_in_sdist} takes")
            for match in kept:
                (folder / match[1]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(prefix / match[0], folder / match[1])
            licences = Path(record["extracted_package_dir"], "info/licenses")
            if not licences.is_dir():
                sys.exit(f"rankcheck: {licences} is missing; delete {prefix} and try again")
            shutil.copytree(licences, folder / "licenses" / name)
            index.append(f"| {name} | {record['version']} | {record['license']} |")
        (folder / "licenses/README.md").write_text("\n".join(index) + "\n")


LIBRARIES = Bundle(
    name="libraries",
    environment_file="environment.yml",
    mark="by pip",
    install_mark="by pip",
    files=r"(include/.+|(?:lib|share)/(?:.+/)?cmake/.+|lib/lib[^/]+\.(?:a|so[.\d]*)"
    r"|lib/clang/.+/libclang_rt\.fuzzer_no_main[^/]*\.a)",
)
BUILD_BACKEND = Bundle(
    name="build-backend",
    environment_file="cmake/build_backend.yml",
    mark="An sdist carries",
    install_mark="^dependencies:",
    files=r"lib/python[\d.]+/site-packages/(?!.*(?:__pycache__|\.dist-info)/)(.+)",
)

if __name__ == "__main__":
    print(LIBRARIES.folder())
