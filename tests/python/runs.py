"""Ways to run things that the `program` fixture, which always adds --seed and --json, does not."""

import json
import os
import runpy
import sys
import textwrap

import warm_start


def exactly(program, *arguments):
    """The exit status and the output of just this command line."""
    status, text = warm_start.run(list(map(str, arguments)), program.folder)
    print(text)
    return status, text


def write_files(program, files):
    """Each as it is given, with no prelude."""
    for name, source in files.items():
        path = program.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))


def write_subjects(program, name, source):
    (program.folder / name).parent.mkdir(parents=True, exist_ok=True)
    return program.write(source, name)


def read_json(program, name):
    return json.loads((program.folder / name).read_text())


def verdicts(outcome):
    return [each["verdict"] for each in outcome.report["subjects"]]


def _become_the_script(script, folder, output, with_rankcheck):
    os.chdir(folder)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if not with_rankcheck:
        sys.modules["rankcheck"] = None  # So that importing it fails.
    runpy.run_path(script, run_name="__main__")


def script_verdict(program, finding, with_rankcheck=False):
    """Runs its script without rankcheck: "passes", "shows the fault", or else what went wrong."""
    assert finding["script_file"], finding.get("no_script_because")
    output = program.folder / "script.log"
    arguments = (finding["script_file"], program.folder, output, with_rankcheck)
    process = warm_start.SERVER.Process(target=_become_the_script, args=arguments)
    process.start()
    process.join()
    if process.exitcode == 0:
        return "passes"
    return "shows the fault" if "are not close" in output.read_text() else output.read_text()


def caught_and_shrunk(table):
    """For each fault in what bench/planted_faults.py prints for one seed."""
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| `")]
    return [(row[3], row[-1]) == ("1", "1 |") for row in rows]
