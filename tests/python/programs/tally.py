"""Holds rankcheck's verdicts on many pairs to the truth."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from programs import compose, source, truth, verdicts
from programs.draft import Fault

LEAST_PERCENT_CAUGHT = 99
_PAIRS_IN_A_FILE = 10  # A file's subjects get like cases, so each file has a seed of its own.
_WORDS = {"fail": "false alarm"}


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


def run(seed, numbers, cases=verdicts.CASES, jobs=1):
    """While `jobs` processes judge files of pairs, this one settles the truth of the next."""
    tally, files = Tally(), []
    with ThreadPoolExecutor(jobs) as pool:
        for first in range(0, len(numbers), _PAIRS_IN_A_FILE):
            pairs = [compose.draw(seed, n) for n in numbers[first : first + _PAIRS_IN_A_FILE]]
            differences = {pair: truth.difference(pair) for pair in pairs}
            correct = [pair.correct for pair in pairs]
            twins = [pair.twin for pair in pairs if truth.really_differs(pair, differences[pair])]
            its_seed = seed + pairs[0].number
            judging = pool.submit(verdicts.judge, correct, twins, its_seed, cases)
            files.append((differences, judging, its_seed))
        for differences, judging, its_seed in files:
            for pair, difference in differences.items():
                tally.add(pair, difference, judging.result(), its_seed)
    return tally
