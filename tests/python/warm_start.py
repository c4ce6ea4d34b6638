"""Runs the command line in a fork of a process that has done the slow imports once."""

import multiprocessing
import os
import sys
import tempfile

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["torch.distributed.nn", "torch._dynamo", "open_clip"])


def _become_the_program(arguments, folder, environment, output):
    from rankcheck.__main__ import main

    os.chdir(folder)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv[1:] = arguments
    main()


def run(arguments, folder):
    """The exit status, and all that was printed."""
    with tempfile.NamedTemporaryFile("r") as output:
        process = SERVER.Process(
            target=_become_the_program, args=(arguments, folder, dict(os.environ), output.name)
        )
        process.start()
        process.join()
        return process.exitcode, output.read()
