"""The pieces that make `h`, and `k`, from the inputs."""

from programs.draft import Fault

_MODELS = (
    "nn.Linear(d, d)",
    "nn.Sequential(nn.Linear(d, 6), nn.Tanh(), nn.Linear(6, d))",
    "nn.Sequential(nn.Linear(d, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, d, bias=False))",
    "nn.Sequential(nn.Linear(d, 8), nn.ReLU(), nn.Linear(8, d))",
    "nn.Sequential(nn.Linear(d, 8), nn.SiLU(), nn.Dropout(0.2), nn.Linear(8, d))",
)


def _rows(p, name, percent_with_grad):
    return p.input(name, 'rows("d")' if p.chance(percent_with_grad) else 'rows("d", grad=False)')


def _assign(p, name, value, rows):
    if not p.autocast:
        p.add(f"{name} = {value}")
        return
    p.add(f"""
        with torch.autocast("cpu", torch.bfloat16):
            {name} = {value}
        {name} = {name}.to({rows}.dtype)
    """)


def embeddings(p):
    p.input("x", p.pick('rows("d")', 'rows("d", unit=True)'))
    p.add("h = x")


def model_in_ddp(p):
    _rows(p, "x", 30)
    p.input("net", f"module(lambda d: {p.pick(*_MODELS)})")
    model = p.site("net", (Fault.NO_DDP, "net.module"))
    p.add(f"encode = {model}")
    _assign(p, "h", "encode(x)", "x")


def own_model(p):
    _rows(p, "x", 50)
    _assign(p, "h", f"{p.parameter('body', p.pick(*_MODELS))}(x)", "x")


def shared_weight(p):
    _rows(p, "x", 50)
    p.input("weight", 'shared("d", "d")')
    _assign(p, "h", "x @ weight / len(weight) ** 0.5", "x")


WITH_WEIGHTS = (model_in_ddp, model_in_ddp, own_model, shared_weight)
ENCODERS = (embeddings, embeddings, *WITH_WEIGHTS)


def keys(p):
    """Makes `k`, unless an earlier term has. It has the dtype that `h` has by now."""
    if p.has_keys:
        return
    p.has_keys = True
    if p.chance(12):
        _rows(p, "y", 0)
        p.input("teacher", "module(lambda d: nn.Linear(d, d).requires_grad_(False))")
        value = "teacher(y)"
    elif "net" in p.inputs:
        value = f"encode({_rows(p, 'y', 30)})"
    elif "body" in p.members:
        value = f"self.body({_rows(p, 'y', 50)})"
    else:
        _rows(p, "y", 100)
        value = p.pick("y", "y.tanh()")
    p.add(f"k = {value}.to(h.dtype)")
