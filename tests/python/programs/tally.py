"""Holds rankcheck's verdicts on many pairs to the truth."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

from programs import compose, source, truth, verdicts
from programs.draft import Fault

LEAST_PERCENT_CAUGHT = 99
_PAIRS_IN_A_FILE = 10  # A file's subjects get like cases, so each file has a seed of its own.
_WORDS = {"fail": "false alarm"}
_EMULATING = Lock()  # An emulation uses PyTorch's one random generator.


@dataclass(frozen=True)
class Mistake:
    program: source.Program
    summary: str

    def file(self):
        return source.file_of([self.program], self.summary.replace("\\", "/").replace('"', "'"))


@dataclass
class Tally:
    correct: Counter = field(default_factory=Counter)  # By verdict.
    twins: Counter = field(default_factory=Counter)  # These three are by fault.
    differing: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    by_cases: Counter = field(default_factory=Counter)  # The programs that got so many.
    mistakes: list = field(default_factory=list)

    def add(self, pair, difference, judged, seed):
        def blame(program, what):
            verdict = judged[program.name]
            outcome = f"{verdict.word} {verdict.detail}".strip()
            flags = f"--seed {seed} --cases {verdict.cases}"
            self.mistakes.append(Mistake(program, f"{what}, but with {flags} it gets: {outcome}."))

        word = judged[pair.correct.name].word
        self.correct[word] += 1
        self.by_cases[judged[pair.correct.name].cases] += 1
        if word != "pass":
            truth.check_runs_in_its_dtypes(pair)
            blame(pair.correct, "It is correct")
        self.twins[pair.fault] += 1
        if not truth.really_differs(pair, difference):
            return
        self.differing[pair.fault] += 1
        self.by_cases[judged[pair.twin.name].cases] += 1
        if judged[pair.twin.name].word == "fail":
            self.caught[pair.fault] += 1
        else:
            blame(pair.twin, f"It is off by {difference:.2g} ({pair.fault.value}: {pair.change})")

    def meets_target(self):
        return (
            set(self.correct) == {"pass"}
            and self.differing.total() > 0
            and 100 * self.caught.total() >= LEAST_PERCENT_CAUGHT * self.differing.total()
        )

    def __str__(self):
        def row(name, twins, differing, caught):
            return f"{name:<28}{twins:>7}{differing:>15}{caught:>8}{differing - caught:>8}"

        words = ("pass", "inconclusive", "fail", "error")
        counts = (self.twins, self.differing, self.caught)
        return "\n".join(
            [
                *(f"{each.program.name}: {each.summary}" for each in self.mistakes),
                "",
                "Correct programs: "
                + ", ".join(f"{self.correct[word]} {_WORDS.get(word, word)}" for word in words),
                "",
                f"{'Fault':<28}{'twins':>7}{'really differ':>15}{'caught':>8}{'missed':>8}",
                *(row(f.value, *(each[f] for each in counts)) for f in Fault if self.twins[f]),
                row("all", *(each.total() for each in counts)),
                "",
                "Cases: "
                + ", ".join(f"{n} for {self.by_cases[n]} programs" for n in sorted(self.by_cases)),
            ]
        )


def _judge_file(seed, numbers, cases):
    """The arguments of Tally.add for each pair."""
    pairs = [compose.draw(seed, number) for number in numbers]
    with _EMULATING:
        differences = {pair: truth.difference(pair) for pair in pairs}
    correct = [pair.correct for pair in pairs]
    twins = [pair.twin for pair in pairs if truth.really_differs(pair, differences[pair])]
    its_seed = seed + numbers[0]
    judged = verdicts.judge(correct, twins, its_seed, cases)
    return [(pair, difference, judged, its_seed) for pair, difference in differences.items()]


def run(seed, numbers, cases=verdicts.CASES, jobs=1, progress=lambda tally: None):
    tally = Tally()
    files = [numbers[n : n + _PAIRS_IN_A_FILE] for n in range(0, len(numbers), _PAIRS_IN_A_FILE)]
    with ThreadPoolExecutor(jobs) as pool:
        for entries in pool.map(lambda file: _judge_file(seed, file, cases), files):
            with _EMULATING:
                for entry in entries:
                    tally.add(*entry)
            progress(tally)
    return tally
