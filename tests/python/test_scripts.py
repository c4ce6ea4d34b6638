"""A finding's script fails without rankcheck, and passes once the subject is mended."""

import os
import re
import subprocess
import sys

SUBJECTS = """
    def maybe_gather(x):
        return gather(x) if os.path.exists("mended") else gather(x.detach()) + 0 * x.sum()

    @subject("clip")
    def clip(image, text, scale):
        logits = scale * maybe_gather(image) @ gather(text).T
        labels = torch.arange(len(logits))
        return sum(nn.functional.cross_entropy(each, labels) for each in (logits, logits.T)) / 2

    @subject(inputs=X)
    def local_sum(x):
        return x.square().mean() if os.path.exists("mended") else x.square().sum()

    @subject(inputs={"x": rows("d"), "model": rankcheck.module(lambda d: nn.Linear(d, 2))})
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("centre", torch.zeros(2))

        def forward(self, x, model):
            y = model(x)
            self.centre += (gather(y) if os.path.exists("mended") else y).detach().mean(0)
            return spread(y)
"""


def test_scripts_fail_for_as_long_as_the_fault_is_there(program):
    outcome = program.check(SUBJECTS)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(name):
        script = outcome.finding(name)["script_file"]
        assert "rankcheck" not in (program.folder / script).read_text()
        command = [sys.executable, script]
        return subprocess.run(command, cwd=program.folder, env=environment, capture_output=True)

    for name in ("clip", "Running", "local_sum"):
        assert b" are not close" in run(name).stderr
    (program.folder / "mended").touch()
    for name in ("clip", "Running", "local_sum"):
        assert run(name).returncode == 0


def test_a_findings_commands_run_as_printed_in_a_checkout(program):
    source = """
        @subject(inputs=X)
        def own_sum(x):
            return x.tanh().sum()
    """
    status, text = program.start_afresh(
        [program.path, "check", program.write(source), "--seed", "1", "--no-places"]
    )
    commands = re.findall(r"^  (?:Replay|With PyTorch alone): (.*)", text, re.M)
    assert (status, len(commands)) == (1, 2)
    for command in commands:
        status, text = program.start_afresh(["env", "-u", "PYTHONPATH", "bash", "-c", command])
        assert (status, "expected 1.52" in text.lower()) == (1, True), text
