"""A stage is a list of steps. Each step has a folder, a log and a share of the stage's time."""

import contextlib
import math
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# On an interrupt, rankcheck needs a moment to save its findings and end its ranks.
_SECONDS_TO_END = 10


class CannotRun(Exception):
    """Something that the stage needs is missing."""


class Failed(Exception):
    """A step ran, and did not give what it should."""


@dataclass(frozen=True)
class Workplace:
    folder: Path
    deadline: float | None

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else max(self.deadline - time.monotonic(), 0)

    def run(self, command: Sequence[object], variables: Mapping[str, str]) -> int:
        """Runs the command in the step's folder, and returns its exit status."""
        words = list(map(str, command))
        seconds = None if self.deadline is None else self.seconds_left()
        with self.log.open("a") as log:
            print("$", shlex.join(words), file=log, flush=True)
            child = subprocess.Popen(
                words,
                cwd=self.folder,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            raise Failed(f"it outlasted its {seconds:.0f} s") from None
        finally:
            if child.poll() is None:
                _end_group(child)

    def last_line(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Step:
    name: str
    # Returns what it found, in a line, or raises Failed.
    action: Callable[[Workplace], str]


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            leader.wait(_SECONDS_TO_END)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
