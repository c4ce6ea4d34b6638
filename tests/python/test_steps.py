"""Subjects that own their optimizer; token counts; metrics."""

from runs import script_verdict

STEP = """
from rankcheck import labels, module, tokens
import torch.nn.functional as F

def mlp():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

STEP = {"inputs": {"net": module(mlp), "x": rows(3, grad=False)}, "backward": True, "steps": 4}
"""


def check(program, source, *flags, cases=12):
    lines = [line.removeprefix(" " * 8) for line in source.splitlines()]
    return program.check(STEP + "\n".join(lines), "--world-sizes=1-3", *flags, cases=cases)


def test_adam_hides_no_factor_and_raises_no_alarm(program):
    outcome = check(
        program,
        """
        @subject(**STEP, variants={"fault": ["none", "factor", "rate", "rank_0"]})
        class Step:
            def __init__(self, net, rank, world_size, fault):
                rate = 0.1 * (world_size if fault == "rate" else 1)
                self.optimizer = torch.optim.AdamW(net.parameters(), lr=rate)
                self.factor = world_size if fault == "factor" else 1
                self.steps = rank == 0 or fault != "rank_0"

            def __call__(self, net, x):
                loss = net(x).square().mean()
                (loss * self.factor).backward()
                if self.steps:
                    self.optimizer.step()
                self.optimizer.zero_grad()
                return loss
        """,
    )
    faults = outcome.faults()
    assert faults.pop("Step[fault=rate]").startswith("state")
    assert faults == {
        "Step[fault=none]": "pass",
        "Step[fault=factor]": "gradient scaled",
        "Step[fault=rank_0]": "state drift",
    }
    factor = outcome.finding("Step[fault=factor]")
    assert (factor["factor"], script_verdict(program, factor)) == ("W", "shows the fault")
    assert "ranks 0 and 1, but after step 1" in outcome.finding("Step[fault=rank_0]")["message"]


def test_adams_count_of_steps_does_not_loosen_float64(program):
    outcome = check(
        program,
        """
        @subject(**STEP)
        def slightly_off(net, x):
            loss = net(x).square().mean()
            (loss * (1 + 1e-7 * (dist.get_world_size() > 1))).backward()
            torch.optim.AdamW(net.parameters()).step()
            return loss
        """,
        "--dtypes=float64",
        "--exit-first",
    )
    assert outcome.faults() == {"slightly_off": "gradient scaled"}


def test_a_teacher_is_part_of_the_state(program):
    example = program.root / "examples/whole_step.py"
    outcome = program("check", example, "--cases", 10, "--world-sizes", "1-3")
    assert list(outcome.faults().values()) == ["pass", "state drift"]
    assert outcome.finding("Distillation[teacher_on_rank_0=True]")["tensor"].startswith("teacher.")


def test_a_mean_over_the_wrong_count_shows_the_counts_or_the_factor(program):
    outcome = check(
        program,
        """
        TOKENS = {"logits": rows("s", 5), "y": tokens("s", 5, ignore=-100)}

        @subject(inputs=TOKENS, dims={"s": (1, 6)}, variants={"count": ["own", "all", "right"]})
        def loss(logits, y, count):
            total = F.cross_entropy(logits.flatten(0, 1), y.flatten(), reduction="sum")
            number = (y != -100).sum()
            if count != "own":
                dist.all_reduce(number)
            return total / number.clamp(min=1) * (dist.get_world_size() if count == "right" else 1)
        """,
        "--dtypes=float64",
        cases=30,
    )
    assert list(outcome.faults().values()) == ["value unweighted", "value scaled", "pass"]
    assert "and both weigh the same" in outcome.finding("loss[count=own]")["message"]
    assert "multiply the loss by W" in outcome.finding("loss[count=all]")["message"]


def test_a_replicated_metric_must_be_right_on_each_rank(program):
    outcome = check(
        program,
        """
        @subject(
            inputs={"scores": rows(3, grad=False), "y": labels(3)},
            replicated=["accuracy"],
            dtypes=["float64"],
            variants={"synced": [True, False]},
        )
        def metric(scores, y, synced):
            counts = torch.tensor([(scores.argmax(1) == y).sum(), len(y)], dtype=scores.dtype)
            if synced:
                dist.all_reduce(counts)
            return {"accuracy": counts[0] / counts[1]}
        """,
    )
    assert list(outcome.faults().values()) == ["pass", "value local-only"]
    assert outcome.finding("metric[synced=False]")["tensor"] == "accuracy"
    assert script_verdict(program, outcome.finding("metric[synced=False]")) == "shows the fault"


def test_a_language_model_with_accumulation_fails_and_is_mended(program):
    example = program.root / "examples/causal_language_model.py"
    outcome = program("check", example, "--cases", 5, "--world-sizes", "1-2", "--exit-first")
    assert outcome.faults()["first_try"] == "value unweighted"
    outcome = program("check", f"{example}::mended", "--cases", 5, "--world-sizes", 2)
    assert outcome.faults() == {"mended": "pass"}


def test_each_step_starts_from_where_the_references_last_step_ended(program):
    outcome = program.check(
        """
        NET = {"net": rankcheck.module(lambda d: nn.Linear(d, 2)), "x": rows("d", grad=False)}
        @subject(inputs=NET, backward=True, steps=4)
        class Counts(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("count", torch.zeros(()))
                self.calls = 0
            def forward(self, net, x):
                lag = self.calls - self.count.item()
                self.count += 1
                self.calls += 1
                net.zero_grad()
                loss = net(x).square().mean()
                loss.backward()
                torch.optim.SGD(net.parameters(), 0.1).step()
                return loss.detach() + lag * dist.get_rank()
        """,
        *("--world-sizes=2", "--dtypes=float64"),
        cases=12,
    )
    assert outcome.faults() == {"Counts": "pass"}
