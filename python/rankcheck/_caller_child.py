"""Does a piece of work in a child process, which never outlives the wait for it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, TypeVar, cast

from rankcheck._errors import UsageError

_Answer = TypeVar("_Answer")
_PR_SET_PDEATHSIG = 1  # It lasts through an exec.
_SECONDS_TO_STOP = 3  # After an interrupt, for the engine to end what it has started.


class ChildDied(RuntimeError):
    pass


def answer_of(work: Callable[[Connection], _Answer]) -> _Answer:
    with child(work) as connection:
        return cast(_Answer, receive(connection))


@contextlib.contextmanager
def child(work: Callable[[Connection], object]) -> Iterator[Connection]:
    """Both ends may use the connection. The child's last message is what ``work`` returns."""
    for stream in (sys.stdout, sys.stderr):  # Or the child would write their buffers again.
        with contextlib.suppress(AttributeError, ValueError, OSError):
            stream.flush()
    ours, theirs = Pipe()
    parent = os.getpid()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It is about other threads.
        pid = os.fork()
    if pid == 0:
        try:
            ours.close()
            _follow(parent)
            serve(theirs, work)
        finally:
            os._exit(1)
    try:
        theirs.close()
        yield ours
    except Exception:
        raise
    except BaseException:  # An interrupt, or a test's time-out.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGINT)
        ours.poll(_SECONDS_TO_STOP)
        raise
    finally:
        ours.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # If SIGCHLD is ignored.
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def receive(connection: Connection) -> Any:
    """The child's next message. Raises what its work raised."""
    try:
        message = connection.recv()
    except (EOFError, ConnectionError):
        raise ChildDied("a process of rankcheck's own ended without an answer") from None
    if isinstance(message, BaseException):
        raise message
    return message


def serve(connection: Connection, work: Callable[[Connection], object]) -> NoReturn:
    try:
        connection.send(work(connection))
    except UsageError as error:
        connection.send(UsageError(str(error)))
    except KeyboardInterrupt as error:
        connection.send(error)
    except BaseException:
        connection.send(RuntimeError(f"a fault of rankcheck's own:\n{traceback.format_exc()}"))
    finally:
        os._exit(0)


def _follow(parent: int) -> None:
    """Dies with the parent, and has none of its handlers."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)) or number == signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
