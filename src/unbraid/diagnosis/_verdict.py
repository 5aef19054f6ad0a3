"""From the findings to a verdict and a headline, in plain words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from unbraid.diagnosis._findings import Findings

MOST_NAMED = 4  # factors in a list; of more, only the numbers are given
# For each test: what to do with a factor that fails it, and what the test found.
WORDS = {
    "": ("read {} singly", "passes every test"),
    "ring": ("use the angle of {}", "forms a ring"),
    "only together": ("use {} only together", "comes back from other time only in a mix"),
    "no axes": ("use {} only together", "has no axis that the data tells from a mix"),
    "left out": ("do not read {} singly", "may be mixed with a signal that the model lacks"),
    "circle": ("do not read {} singly", "is alone on a circle"),
    "other times": ("do not rely on {}", "comes back only in part in a fit on other time"),
    "other runs": ("do not rely on {}", "does not come back under other seeds"),
    "other channels": ("do not rely on {}", "does not come back from other channels"),
    "drift": ("treat {} as a trend", "is a drift, with no return to earlier values"),
    "private": ("check the sensor behind {}", "is one channel's own signal"),
    "few visits": ("record for longer to judge {}", "has been through its values too few times"),
    "no refit": ("record for longer to judge {}", "has too few rows for a second fit"),
    "unclear": ("record for longer to judge {}", "cannot be told from noise in so few rows"),
    "unshared": ("do not rely on {}", "cannot be told from smoothed noise, as no channels agree"),
    "duplicate": ("leave {} out", "is largely a function of slower factors"),
    "noise": ("leave {} out", "is no better than noise"),
}
_PLURAL = {
    "is": "are",
    "has": "have",
    "does": "do",
    "comes": "come",
    "forms": "form",
    "passes": "pass",
}


def headline(found: Findings) -> str:
    """One sentence: what to do with each factor, and the one test that it failed."""
    if len(found.having("dead")) == len(found.names):
        return "Do not interpret these factors: they are no better than noise."
    clauses = []
    for test, names in _by_test(found):
        action, finding = WORDS[test]
        if names not in found.groups and "together" in action:
            action = WORDS["left out"][0]
        plane = ", as a plane" * (len(names) == 2 and "together" in action)
        why = f", since {_said_of('they' if names[1:] else 'it', finding, len(names))}" * bool(test)
        clauses.append(action.format(_briefly(names)) + plane + why)
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."


def verdict(found: Findings) -> tuple[str, str]:
    """With its explanation."""
    dead, identified = found.having("dead"), found.having("identified")
    if len(dead) == len(found.names):
        return "none", (
            "No factor is any more like its neighbours in time than by chance. The factors are "
            "arbitrary: do not interpret them."
        )
    sentences = [
        _said_of(_briefly(names), WORDS[test][1] if test else "is identified", len(names)) + "."
        for test, names in sorted(_by_test(found), key=lambda one: one[0] in ("", "noise"))
    ]
    if is_whole := len(dead) + len(identified) == len(found.names):
        subject = are(identified) if dead else "Each factor is"
        sentences[0] = (
            f"{subject} identified up to sign and scale: no mix suits the data as well, and a fit "
            "on other time finds the same."
        )
    if apart := found.names[found.between_recordings].tolist():
        sentences.append(
            f"{are(apart)} mostly differences between recordings. If those are baselines, "
            'center="recording" takes them away.'
        )
    whole = " ".join(re.sub("^factors", "Factors", one) for one in sentences)
    return "axes" if is_whole else "subspace", whole


def _by_test(found: Findings) -> Iterator[tuple[str, list[str]]]:
    """The factors that failed each test first, from the best to the worst. A group stays together,
    under the first test that any of it failed."""
    failed, grouped = dict(zip(found.names, found.failed, strict=True)), list[str]()
    for group in found.groups:
        failed |= dict.fromkeys(group, min((failed[name] for name in group), key=list(WORDS).index))
        grouped += group
    for test in WORDS:
        yield from ((test, group) for group in found.groups if failed[group[0]] == test)
        if rest := [name for name, own in failed.items() if own == test and name not in grouped]:
            yield test, rest


def _said_of(subject: str, finding: str, count: int) -> str:
    verb, rest = finding.split(" ", 1)
    if count > 1:
        verb, rest = (
            _PLURAL.get(verb, verb),
            rest.replace(" its ", " their ").replace("axis", "axes"),
        )
    return f"{subject} {verb} {rest}"


def _briefly(names: Sequence[str]) -> str:
    """As in "factors 1 to 5, 7 and 9"."""
    if len(names) <= MOST_NAMED:
        return listed(names)
    numbers, parts = [int(name.rpartition("_")[2]) for name in names], list[str]()
    for _, run in groupby(enumerate(numbers), lambda one: one[1] - one[0]):
        own = [str(number) for _, number in run]
        parts += [f"{own[0]} to {own[-1]}"] if len(own) > 2 else own
    return f"factors {listed(parts)}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def are(names: Sequence[str]) -> str:
    return f"{listed(names)} {'are' if len(names) > 1 else 'is'}"
