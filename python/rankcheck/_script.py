"""Writes a script that shows a finding on Gloo, with PyTorch alone."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rankcheck._binding import Parameters
from rankcheck._excerpt import Excerpt, NoSource
from rankcheck._script_frame import FRAME, WHOLE

if TYPE_CHECKING:
    from rankcheck._implementation import Implementation

_Json = dict[str, Any]


def write(implementation: Implementation, reproduction: str) -> str:
    """Raises NoSource if the subject or the failure cannot be written out."""
    whole = json.loads(reproduction)
    wrong = whole.get("wrong", {"kind": "", "step": len(whole["steps"])})
    excerpt = Excerpt(Path(os.fsdecode(implementation.declared.place.file)))
    subject = excerpt.expression_for(implementation.callable)
    runs = {"reproduce": whole}
    if "one_rank" in whole:
        runs = {"on_one_rank": whole["one_rank"] | {"saves": True}, **runs}
    functions = [
        f"def {name}(rank, world_size, folder):\n"
        + textwrap.indent(_Body(implementation, run, wrong, excerpt).text(), "    ")
        for name, run in runs.items()
    ]
    problem = f"{wrong['kind']} {wrong.get('name', '')}".strip()
    title = f"{implementation.declared.name}: {problem or 'it does not complete'}"
    return FRAME.format(
        helpers=WHOLE if any("_whole(" in each for each in functions) else "",
        title=ascii(title)[1:-1].replace("coding", "coding "),
        excerpt=excerpt.text(),
        subject=subject,
        node_size=whole["case"].get("node_size", len(whole["case"]["rows"])),
        functions="\n\n\n".join(functions),
        runs=", ".join(f"({name}, {len(run['case']['rows'])})" for name, run in runs.items()),
    )


def _reduced(tensor: str, rule: _Json) -> str:
    """What is comparable with a single device's. See harness/contract/rules_json.h."""
    whole = f"_summed({tensor})" if rule["reduce"] == "sum" else f"{tensor}.detach().double()"
    return whole if rule["divisor"] == 1 else f"{whole} / {rule['divisor']}"


def _assembled(tensor: str, shape: list[int], placement: _Json, divisor: float = 1) -> str:
    whole = f"_whole({tensor}, {shape}, {placement['held']}, {placement['replica']})"
    return whole if divisor == 1 else f"{whole} / {divisor}"


def _literal(tensor: _Json, dtype: str = "") -> str:
    values = torch.tensor(tensor["data"], dtype=torch.float64).reshape(tensor["shape"])
    listed = (values.long() if dtype == "int64" else values).tolist()
    text = f"torch.tensor({listed}, dtype=torch.{dtype or tensor['dtype']})"
    return text if values.numel() else f"{text}.reshape({tensor['shape']})"


def _own(texts: list[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return "[\n" + "".join(f"    {each},\n" for each in texts) + "][rank]"


def _laid_out(name: str, parts: list[_Json]) -> str:
    """A copy with the case's strides. It is no leaf, as a network's output is not."""
    if "broadcast" in parts[0]:
        return f"{name}[..., :1].expand_as({name})"
    if "strides" not in parts[0]:
        return f"{name}.clone()"
    strides = f"{[each['strides'] for each in parts]}[{'rank' if len(parts) > 1 else 0}]"
    return f"{name}.new_empty_strided({name}.shape, {strides}).copy_({name})"


class _Body:
    """The lines that run one case on one rank, up to the step that is wrong."""

    def __init__(
        self, implementation: Implementation, reproduction: _Json, wrong: _Json, excerpt: Excerpt
    ) -> None:
        self._implementation = implementation
        self._reproduction = reproduction
        self._case = reproduction["case"]
        self._wrong = wrong
        self._excerpt = excerpt
        self._lines: list[str] = []
        self._has_mesh = "mesh" in self._case
        self._values = self._plain_values()

    def text(self) -> str:
        if self._has_mesh or "mesh" in self._implementation.call_names:
            self._build_mesh()
        self._build_models()
        self._build_subject()
        self._load_pieces()
        if self._reproduction["owns_steps"]:
            self._watch_optimizers()
        self._lines.append(f"torch.manual_seed({self._reproduction['seeds']}[rank])")
        steps = self._reproduction["steps"][: self._wrong["step"] + 1]
        for index, step in enumerate(steps):
            if index > 0:
                self._descend(steps[index - 1]["rules"])
            self._run(step, is_wrong=index == self._wrong["step"])
        return "\n".join(self._lines)

    def _plain_values(self) -> dict[str, str]:
        values = {**self._case["dims"], **self._case.get("options", {})}
        for name, each in self._implementation.declared.inputs.items():
            if each.objects:
                values[name] = each.objects.get(values[name], values[name])
        values.update(self._implementation.variant)
        rows = self._case["rows"]
        facts = {"rank": "rank", "world_size": "world_size", "device": 'torch.device("cpu")'}
        facts |= {"rows": f"{rows}[rank]", "shards": f"[{rows}[rank]]"}
        facts |= {"dtype": f"torch.{self._case['dtype']}", "mesh": "mesh"}
        return facts | {name: self._excerpt.expression_for(each) for name, each in values.items()}

    def _keywords(self, names: Any) -> list[str]:
        return [f"{name}={self._values[name]}" for name in sorted(names)]

    def _build_mesh(self) -> None:
        names, sizes = zip(*self._reproduction["mesh"], strict=True)
        self._lines += [
            "from torch.distributed.device_mesh import init_device_mesh",
            f'mesh = init_device_mesh("cpu", {sizes}, mesh_dim_names={names})',
        ]

    def _load_pieces(self) -> None:
        for name, pieces in self._reproduction.get("state_pieces", {}).items():
            piece = _own([_literal(each) for each in pieces])
            self._lines.append(f"{self._holder_of(name)}.state_dict()[{name!r}].copy_({piece})")

    def _watch_optimizers(self) -> None:
        if self._wrong["step"] > 0 and self._wrong["kind"]:
            raise NoSource("rankcheck starts each later step from the reference's state")
        self._lines += [
            "seen = {}  # The gradients, as the first optimizer to step sees them.",
            "def look(optimizer, *_):",
            "    for group in optimizer.param_groups:",
            '        for each in group["params"]:',
            "            seen.setdefault(each, _gradient_of(each).clone())",
            "from torch.optim.optimizer import register_optimizer_step_pre_hook",
            "register_optimizer_step_pre_hook(look)",
        ]

    def _holder_of(self, name: str) -> str:
        if name.split(".")[0] in self._implementation.declared.inputs:
            return "modules"
        subject = self._implementation.callable
        is_module = isinstance(subject, type) and issubclass(subject, torch.nn.Module)
        if self._reproduction["owns_steps"] and not is_module:
            raise NoSource(f"{name} is in no module that a script can name")
        return "own"

    def _wrap_in_ddp(self, model: str, options: Mapping[str, Any]) -> None:
        written = [f"{k}={self._excerpt.expression_for(v)}" for k, v in options.items()]
        if self._has_mesh:
            firsts = self._reproduction["steps"][0]["rules"]["parameter"]["placement"]["replica"]
            ranks = [[r for r, its in enumerate(firsts) if its == f] for f in sorted(set(firsts))]
            self._lines.append(
                f"group = torch.distributed.new_subgroups_by_enumeration({ranks})[0]"
            )
            written.append("process_group=group")
        self._lines += [
            f"if any(each.requires_grad for each in {model}.parameters()):",
            "    wrapper = torch.nn.parallel.DistributedDataParallel",
            f"    {model} = wrapper({model}, {', '.join(written)})",
        ]

    def _build_models(self) -> None:
        self._lines.append("modules = torch.nn.ModuleDict()")
        for seed, (name, each) in enumerate(self._implementation.declared.inputs.items()):
            if each.factory is None:
                continue
            known = [*self._case["dims"], *self._case.get("options", {}), "mesh"]
            keywords = ", ".join(self._keywords(Parameters("", each.factory).among(known)))
            factory = self._excerpt.expression_for(each.factory)
            self._values[name] = f"model_{seed}"
            self._lines += [
                f"torch.manual_seed({seed})",
                f"model_{seed} = {factory}({keywords}).to({self._values['dtype']})",
                f"modules[{name!r}] = model_{seed}",
            ]
            for key, values in self._reproduction.get("moved", {}).items():
                if key.startswith(f"{name}."):
                    self._lines.append(f"modules.state_dict()[{key!r}].copy_({_literal(values)})")
            if each.parallelize is not None:
                shard = self._excerpt.expression_for(each.parallelize)
                self._lines.append(f"model_{seed} = {shard}(model_{seed}, mesh) or model_{seed}")
            elif not each.layouts:
                self._wrap_in_ddp(f"model_{seed}", {"broadcast_buffers": False, **each.ddp_options})

    def _build_subject(self) -> None:
        implementation = self._implementation
        layer_arguments = implementation.interface.layer_arguments
        self._lines.append(f"torch.manual_seed({self._case['seed']})")
        if not implementation.stateful:
            self._lines += ["subject, own = SUBJECT, torch.nn.Module()"]
            return
        size = self._case.get("group_size")
        self._values["group"] = f"torch.distributed.new_subgroups({size})[0]" if size else "None"
        arguments = [self._values[name] for name in layer_arguments]
        arguments += self._keywords(
            implementation.variant if layer_arguments else implementation.constructor_names
        )
        in_float32 = layer_arguments and self._case.get("mixed_precision")
        dtype = "torch.float32" if in_float32 else self._values["dtype"]
        self._lines += [
            f"subject = SUBJECT({', '.join(arguments)})",
            "own = subject if isinstance(subject, torch.nn.Module) else torch.nn.Module()",
            f"own.to({dtype})",
        ]
        for name, tensor in self._reproduction["state"].items():
            self._lines.append(
                f"own.load_state_dict({{{name!r}: {_literal(tensor)}}}, strict=False)"
            )

    def _descend(self, rules: _Json) -> None:
        if self._reproduction["owns_steps"]:
            return
        if self._has_mesh:
            raise NoSource("the fault shows only after an optimizer step, on a mesh")

        # A gradient that DDP has averaged is the same on all ranks, so their sum is W times it.
        def divisor(rule: _Json | None) -> float | None:
            if rule is None:
                return None
            copies = 1 if rule["reduce"] == "sum" else len(self._case["rows"])
            return copies * float(rule["divisor"])

        usual = divisor(rules["parameter"])
        others = {
            name: divisor(rule)
            for name, rule in rules["gradients"].items()
            if divisor(rule) != usual and name not in self._implementation.interface.inputs
        }
        self._lines += [
            "for name, parameter in [*own.named_parameters(), *modules.named_parameters()]:",
            f"    if divisor := {others}.get(name, {usual}):",
            f"        parameter.data -= {self._reproduction['learning_rate']}"
            " * _summed(_gradient_of(parameter)) / divisor",
            "    parameter.grad = None",
        ]

    def _make_inputs(self, step: _Json) -> None:
        self._lines += ["", "leaves, inputs = {}, {}"]
        for name, each in step["inputs"].items():
            leaf = f"leaves[{name!r}]"
            parts = [_literal(part, "int64" if each["integer"] else "") for part in each["parts"]]
            is_copied = each["split"] and not self._reproduction["backward"]
            self._lines += [
                f"{leaf} = {_own(parts)}{'.requires_grad_()' if each['grad'] else ''}",
                f"inputs[{name!r}] = {_laid_out(leaf, each['parts']) if is_copied else leaf}",
            ]
            self._values[name] = f"inputs[{name!r}]"
        self._values["shards"] = f"[{step['rows']}[rank]]"

    def _run(self, step: _Json, *, is_wrong: bool) -> None:
        implementation = self._implementation
        self._make_inputs(step)
        if not set(implementation.call_inputs) <= set(self._values):
            raise NoSource("its family's models exist only inside rankcheck")
        arguments = [self._values[name] for name in implementation.call_inputs]
        call = f"subject({', '.join(arguments + self._keywords(implementation.call_names))})"
        if implementation.interface.layer_arguments:
            self._lines.append(f"subject.train({not step['eval']})")
        if is_wrong and self._wrong["kind"] == "descent":
            self._check_slope(call, step["rules"])
            return
        if autocast := self._case.get("autocast"):
            self._lines += [
                f'with torch.autocast("cpu", torch.{autocast}):',
                f"    result = {call}",
            ]
        else:
            self._lines.append(f"result = {call}")
        if step["upstream"] and self._has_mesh:
            self._lines.append(
                'result = result.to_local() if hasattr(result, "to_local") else result'
            )
        if step["upstream"]:
            self._lines += [
                f"upstream = {_own([_literal(each) for each in step['upstream']])}",
                "if result.requires_grad:",
                f"    result.backward({_laid_out('upstream', step['upstream'])})",
            ]
        else:
            self._lines.append("loss = _loss_in(result)")
            if not self._reproduction["backward"]:
                self._lines += ["if loss.requires_grad:", "    loss.backward()"]
        if is_wrong:
            self._compare(step)

    def _check_slope(self, call: str, rules: _Json) -> None:
        """The ranks' gradients against differences of the loss, in float64."""
        if self._case["dtype"] != "float64":
            raise NoSource("a slope needs float64, which this case does not have")
        if self._wrong["step"] > 0:
            raise NoSource("it measures a slope only in the first step")
        if self._reproduction["backward"] or len(self._case["rows"]) > 1:
            raise NoSource("it measures a slope only on one rank, with its own call of backward")
        divisors = {name: rule["divisor"] for name, rule in rules["gradients"].items() if rule}
        step = self._reproduction["steps"][0]
        units = [name for name, each in step["inputs"].items() if each["unit"]]
        self._lines += [
            "tensors = leaves | dict([*own.named_parameters(), *modules.named_parameters()])",
            "buffers = [(each, each.clone()) for each in [*own.buffers(), *modules.buffers()]]",
            "def loss_now():",
            "    for buffer, at_start in buffers:",
            "        buffer.data = at_start.clone()",
            "    inputs = {name: leaf.clone() for name, leaf in leaves.items()}",
            f"    return _loss_in({call})",
            "if (loss := loss_now()).requires_grad:",
            "    loss.backward()",
            f"for name, divisor in {divisors}.items():",
            "    tensor, start = tensors[name], tensors[name].data.clone()",
            "    direction = torch.randn_like(start)",
            f"    if name in {units}:",
            "        direction -= start * (direction * start).sum(-1, True)",
            "    losses = []",
            "    for distance in (1e-6, -1e-6, 0):",
            "        tensor.data = start + distance * direction",
            f"        losses.append(loss_now().item() / {rules['term']['divisor']})",
            "    predicted = (_gradient_of(tensor) * direction).sum().item() / divisor",
            "    measured = (losses[0] - losses[1]) / 2e-6",
            "    rounding = 1e-8 * (1 + abs(losses[2]))",
            "    torch.testing.assert_close(predicted, measured, rtol=1e-4, atol=rounding)",
        ]

    def _compare(self, step: _Json) -> None:
        kind, name = self._wrong["kind"], self._wrong["name"]
        if kind == "determinism" and name:
            self._lines.append(f"torch.testing.assert_close(inputs[{name!r}], leaves[{name!r}])")
            return
        if kind == "parameter":
            self._descend(step["rules"])
        got, rule = self._got(kind, name, step["rules"])
        self._lines.append(f"got = {got}")
        if kind == "gradient" and step["inputs"].get(name, {}).get("unit"):
            self._lines += [
                "# The rows are normalised, so only the part of a gradient across its row counts.",
                f"row = leaves[{name!r}].detach().double()",
                "got -= row * (got * row).sum(-1, True) / row.square().sum(-1, True)",
            ]
        if "saves" in self._reproduction:
            self._lines.append('torch.save(got, folder + "/expected")')
            return
        is_saved = "one_rank" in self._reproduction
        expected = 'torch.load(folder + "/expected")'
        self._lines += [
            "# What a single device gives on the whole batch.",
            f"expected = {expected if is_saved else _literal(self._wrong['expected'])}",
        ]
        if "rows" in rule and not self._has_mesh:
            self._lines.append(f"expected = expected.split({rule['rows']})[rank]")
        rounding = self._wrong["tolerance"]
        check = f"torch.testing.assert_close(got, expected, rtol=0, atol={rounding:.3g})"
        rank = self._wrong["rank"]
        self._lines += [check] if rank is None else [f"if rank == {rank}:", f"    {check}"]

    def _got(self, kind: str, name: str, rules: _Json) -> tuple[str, _Json]:
        """An expression for the tensor, and the rule by which it is reduced."""
        shape, placement = self._wrong["expected"]["shape"], self._wrong.get("placement")
        if kind in ("loss", "term") and (placement or self._implementation.declared.replicated):
            return self._term_by_its_rule(kind, name, rules), {}
        if kind in ("loss", "term"):
            divisors = {term: rule and rule["divisor"] for term, rule in rules["terms"].items()}
            self._lines += [
                "# Each term's sum over the ranks is divided by this. None leaves it out.",
                f"divisors, terms = {divisors}, {{}}",
                "for name, total in _summed_terms(result).items():",
                f"    if divisor := divisors.get(name, {rules['term']['divisor']}):",
                "        terms[name] = total / divisor",
            ]
            total = f"sum(terms.get(name, 0) for name in {rules['terms_of_loss']})"
            value = total if kind == "loss" else f"terms[{name!r}]"
            return f"torch.tensor({value}, dtype=torch.float64)", {}
        if kind == "output":
            tensor, rule = "result", rules["output"]
        elif kind == "gradient" and name in self._implementation.interface.inputs:
            tensor, rule = f"_gradient_of(leaves[{name!r}])", rules["gradients"][name]
        elif kind == "gradient":
            leaf, rule = (
                f"{self._holder_of(name)}.get_parameter({name!r})",
                rules["gradients"][name],
            )
            tensor = (
                f"seen[{leaf}]" if self._reproduction["owns_steps"] else f"_gradient_of({leaf})"
            )
        elif kind in ("buffer", "parameter"):
            tensor = f"{self._holder_of(name)}.get_{kind}({name!r})"
            rule = {"reduce": "none", "divisor": 1}
        elif kind == "optimizer":
            raise NoSource("the state of an optimizer has no name outside rankcheck")
        else:
            raise NoSource(f"the exposed {name} exists only inside rankcheck")
        if placement:
            return _assembled(tensor, shape, placement, rule["divisor"]), rule
        return _reduced(tensor, rule), rule

    def _term_by_its_rule(self, kind: str, name: str, rules: _Json) -> str:
        if self._wrong["expected"]["shape"]:
            raise NoSource("it compares only terms that are scalars")
        names = [name] if kind == "term" else rules["terms_of_loss"]
        parts = [
            _assembled(f"terms.get({each!r}, zero).sum()", [], rule["placement"], rule["divisor"])
            for each in names
            if (rule := rules["terms"].get(each, rules["term"]))
        ]
        self._lines.append("terms, zero = _named_terms(result), torch.zeros(())")
        return " + ".join(parts)
