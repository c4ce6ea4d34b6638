"""A finding's lines and its repair. Each guilty line below is marked with its subject's name."""

import json
import xml.etree.ElementTree as ElementTree

import pytest

SOURCE = """
import torch.nn.functional as F
from rankcheck import labels, tensor

PAIRS = {"a": rows(3), "b": rows(3)}

def own_labels(a):
    return torch.arange(len(a)) + dist.get_rank() * len(a)

def with_own_part(x, parts):
    parts[dist.get_rank()] = x
    return torch.cat(parts)

@subject(inputs=PAIRS)
def second_of_two_gathers(a, b):
    parts = [torch.empty_like(b.contiguous()) for _ in range(dist.get_world_size())]
    everyones = gather(a)
    dist.all_gather(parts, b.contiguous())  # second_of_two_gathers
    return (a @ everyones.T + a @ with_own_part(b, parts).T).logsumexp(1).mean()

class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        whole = x.new_empty(dist.get_world_size() * len(x), x.shape[1])
        dist.all_gather_into_tensor(whole, x.contiguous())  # backward_keeps_its_slice
        return whole

    @staticmethod
    def backward(ctx, gradient):
        return gradient.chunk(dist.get_world_size())[dist.get_rank()]

@subject(inputs=PAIRS)
def backward_keeps_its_slice(a, b):
    return F.cross_entropy(a @ Gather.apply(b).T, own_labels(a))

@subject(inputs=PAIRS)
def no_offset(a, b):
    logits = a @ gather(b).T
    targets = torch.arange(len(a))  # no_offset
    return F.cross_entropy(logits, targets)

@subject(inputs=X)
def local_mean(x):
    centre = x.mean(0)  # local_mean
    return (x - centre).sin().mean()

@subject(inputs={"x": tensor("n d"), "w": tensor("h/tp d")}, output=tensor("n h/tp"))
def unsummed(x, w):
    return F.linear(x.tanh(), w)  # unsummed

@subject(inputs=PAIRS)
def two_faults(a, b):
    parts = [torch.empty_like(b.contiguous()) for _ in range(dist.get_world_size())]
    targets = torch.arange(len(a))  # two_faults
    dist.all_gather(parts, b.contiguous())  # two_faults
    return F.cross_entropy(a @ with_own_part(b, parts).T, targets)

@subject(inputs=X)
def beyond_repair(x):
    rows = x.tanh()
    running = rows.cumsum(0)  # beyond_repair
    return running.sin().mean()

@subject(inputs=X)
def raises(x):
    return x[1].sum()  # raises
"""
MORE = """
from rankcheck import module

def spread_of(rows, everyones):
    return (rows @ everyones.T).logsumexp(1).mean()

@subject(inputs=X)
def wrong_offset(x):
    n, rank = len(x), dist.get_rank()
    own = gather(x)[rank : rank + n]  # wrong_offset
    return own.sin().mean()

@subject(inputs=X, min_rows=2)
def own_mask(x):
    itself = torch.eye(len(x), len(x) * dist.get_world_size(), dtype=torch.bool)  # own_mask
    return (x @ gather(x).T).masked_fill(itself, 0).tanh().mean()

@subject(inputs=X, uneven=True)
def mean_of_means(x):
    return x.sin().mean()  # mean_of_means

@subject(inputs=X, uneven=True, empty=True, dtypes=["float64"])
def no_rows(x):
    share = len(x) * dist.get_world_size() / dist.nn.all_reduce(torch.tensor(len(x))).item()
    own = x.sin().mean()  # no_rows
    return own * share

@subject(inputs=X)
def logs_on_rank_0(x):
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(5))  # logs_on_rank_0
    return spread_of(x, gather(x))

@subject(inputs=X)
def out_of_range(x):
    columns = torch.arange(len(x)) + (dist.get_rank() * len(x)) ** 2  # out_of_range
    return nn.functional.cross_entropy(x @ gather(x).T, columns)

@subject(inputs={"x": rows("d", grad=False)})
def sum_for_maximum(x):
    peak = x.abs().max()
    dist.all_reduce(peak)  # sum_for_maximum
    return peak

class Squash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.tanh()  # wrong_derivative
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (1 - ctx.saved_tensors[0])  # wrong_derivative

@subject(inputs=X)
def wrong_derivative(x):
    return Squash.apply(x).mean()

def with_a_spare_layer():
    layer = nn.Linear(2, 2)
    layer.spare = nn.Linear(2, 2)
    return layer

@subject(inputs={"model": module(with_a_spare_layer), "x": rows(2)}, steps=1)
def unused(model, x):
    return model(x).sin().mean()
"""
FLAGS = ("--places", "--dtypes=float64", "--world-sizes=1-3", "--cases", 12)


def marked_lines(path, name):
    lines = path.read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.endswith(f"# {name}")]


def test_the_first_places_are_the_guilty_lines_and_repairs_say_what_to_do(program):
    path = program.write(SOURCE)
    outcome = program("check", path, *FLAGS)
    repairs = {
        "second_of_two_gathers": "With a backward on the all_gather",
        "backward_keeps_its_slice": "With a backward that sums the gradient over ranks",
        "no_offset": "With the rank's offset added",
        "local_mean": "With that result averaged over the ranks",
        "unsummed": "With that gradient summed along tp",
        "two_faults": "With the rank's offset added",
        "beyond_repair": None,
        "raises": None,
    }
    for name, repair in repairs.items():
        finding, guilty = outcome[name]["findings"][-1], marked_lines(path, name)
        if name == "raises":
            assert finding["property"] == "completes"
        assert [each["line"] for each in finding["places"]][: len(guilty)] == guilty, name
        assert {each["file"] for each in finding["places"]} == {str(path)}
        assert (finding["repair"] and finding["repair"][: len(repair or "")]) == repair, name
    assert "It takes 2 changes" in outcome.finding("two_faults")["message"]
    departure = outcome.finding("beyond_repair")
    assert "From this cumsum on" in departure["places"][0]["what"]
    assert len(departure["path"]) == 2


def test_offsets_weights_calls_and_derivatives_are_repaired(program):
    path = program.write(MORE)
    outcome = program("check", path, *FLAGS, "--cases", 30)
    repairs = {
        "wrong_offset": "the rank's true offset",
        "own_mask": "the rank's offset added",
        "mean_of_means": "that result weighted by the rank's rows",
        "no_rows": "0 in its place",
        "out_of_range": "the rank's true offset",
        "logs_on_rank_0": "no reduction there",
        "sum_for_maximum": "a maximum in place of the sum",
        "wrong_derivative": "autograd's own backward",
    }
    for name, repair in repairs.items():
        finding, guilty = outcome[name]["findings"][0], marked_lines(path, name)
        assert [each["line"] for each in finding["places"]][: len(guilty)] == guilty, name
        assert finding["repair"].startswith(f"With {repair}"), name
        assert {each["file"] for each in finding["places"]} == {str(path)}, name
    assert (
        "leaves model.spare.bias and model.spare.weight unused"
        in outcome.finding("unused")["message"]
    )


def test_every_report_has_the_place_and_its_source_stays_text(program, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(program.folder / "summary.md"))
    path = program.write(SOURCE.replace("# no_offset", "# <b>&no_offset"))
    reports = ["--html", "page.html", "--junit", "junit.xml", "--github"]
    outcome = program("check", f"{path}::no_offset", *FLAGS, *reports)
    (line,) = marked_lines(path, "<b>&no_offset")
    assert f"::error file=subjects.py,line={line}," in outcome.text
    assert f"subjects.py:{line}   targets = torch.arange" in outcome.text
    failure = ElementTree.parse(program.folder / "junit.xml").find(".//failure").text
    assert f"subjects.py:{line}" in failure
    page = (program.folder / "page.html").read_text()
    assert f'<tr class="own"><th>{line}<td>    targets' in page
    assert "<b>&no_offset" not in page
    (program.folder / "first.json").write_text(json.dumps(outcome.report))
    places = outcome.finding("no_offset")["places"]
    assert program("report", "first.json").finding("no_offset")["places"] == places


def test_open_clips_two_gathers_are_named_and_mended(program):
    target = f"{program.root}/examples/open_clip_losses.py::default_flags"
    finding = program("check", target, *FLAGS).finding("default_flags")
    lines = [
        each["source"][each["line"] - each["first_line"]].strip() for each in finding["places"]
    ]
    assert lines == [
        "dist.all_gather(gathered_image_features, image_features)",
        "dist.all_gather(gathered_text_features, text_features)",
    ]
    assert finding["repair"].startswith("With a backward on both")


def test_a_subject_in_cpp_has_a_file_and_a_line(program):
    if program.build.name != "default":
        pytest.skip("only the pinned environment has the reader of line tables")
    name = "faulty/column_input_gradient_not_summed"
    (place,) = program("check", name, *FLAGS).finding(name)["places"]
    assert place["file"].endswith("distributed/mlp.cpp")
    assert "linear(" in place["source"][place["line"] - place["first_line"]]


def test_mutants_measure_the_search(program):
    only = ["--only", "*:detach", "--cases", 20, "--world-sizes=1-3", "--dtypes=float64"]
    path = program.write(
        "@subject(inputs=X)\ndef f(x):\n    y = x.sin()\n    return (x * y).mean()"
    )
    mutants = program("mutate", path, "--locate", *only).mutants("f", "killed")
    assert [each["place_rank"] for each in mutants] == [1, 1, 1]
