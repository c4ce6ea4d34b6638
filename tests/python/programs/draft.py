"""A program while it is written: its lines, its declaration, and the sites where a fault fits."""

import re
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

ALL_DTYPES = ("float64", "float32", "float16", "bfloat16")
_MARK = re.compile(r"\0(\d+)\0")


class Fault(Enum):
    FACTOR = "factor of W"
    CUT = "cut gather"
    UNSUMMED_GRADIENT = "gradient not summed"
    NO_REDUCTION = "missing reduction"
    MEAN_OF_MEANS = "mean of means"
    COUNT = "wrong count"
    OFFSET = "wrong offset"
    ORDER = "wrong order"
    BUFFER = "unsynchronised buffer"
    NO_DDP = "DDP bypassed"
    BACKWARD = "wrong backward"
    COLLECTIVE = "mismatched collective"
    METRIC = "wrong metric"
    DTYPE_PATH = "one dtype's path"
    NARROWING = "undeclared narrowing"
    LATE = "late step"
    LARGE = "many ranks or rows"
    FORMULA = "not the reference's formula"


@dataclass(frozen=True)
class Site:
    right: str
    wrong: tuple[tuple[Fault, str], ...]
    single: str  # On one device, without torch.distributed.


class Draft:
    """Pieces add lines to it. They work on `h`, and on `k` for a second view; both are rows by d.

    A line may use `rank`, `world`, `counts` (each rank's rows), `n` (their sum) and `start` (the
    rows of earlier ranks).
    """

    def __init__(self, random):
        self.random = random
        self.uneven = self.empty = False
        self.dtypes = ALL_DTYPES
        self.precision = None  # Of gathers that narrow on purpose.
        self.autocast = False
        self.per_rank = False  # The loss is meant to depend on the sharding.
        self.half_path = None  # The finest dtype that takes a branch of its own.
        self.has_keys = False
        self.inputs = {}
        self.keywords = {}
        self.members = {}  # The constructor's lines, by the name that each sets.
        self.lines = []
        self.sites = []
        self._relabel = None

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, percent):
        return self.random.random() * 100 < percent

    def add(self, text):
        self.lines += textwrap.dedent(text).strip("\n").splitlines()

    def input(self, name, kind):
        self.inputs.setdefault(name, kind)
        return name

    def parameter(self, name, value):
        self.members.setdefault(name, f"self.{name} = {value}")
        return f"self.{name}"

    def buffer(self, name, value):
        self.members.setdefault(name, f'self.register_buffer("{name}", {value})')
        return f"self.{name}"

    def declare(self, keyword, name):
        """Adds to a keyword that lists names."""
        self.keywords[keyword] = sorted({*self.keywords.get(keyword, []), name})

    def site(self, right, *wrong, single=None):
        """Text that stands for `right`, and in a twin perhaps for one (fault, text) of `wrong`."""
        wrong = tuple((self._relabel or fault, text) for fault, text in filter(None, wrong))
        self.sites.append(Site(right, wrong, right if single is None else single))
        return f"\0{len(self.sites) - 1}\0"

    @contextmanager
    def faults_called(self, fault):
        """For code that runs only at times, where that matters more than what is wrong in it."""
        self._relabel = fault
        yield
        self._relabel = None

    def sites_in(self, text):
        """The numbers of those that the correct program has."""
        for number in map(int, _MARK.findall(text)):
            yield number
            yield from self.sites_in(self.sites[number].right)

    def fill(self, text, choose):
        """`choose` gives the text for a site's number."""
        return _MARK.sub(lambda mark: self.fill(choose(int(mark[1])), choose), text)
