"""From the findings to a verdict, in plain words."""

from collections.abc import Iterable, Sequence

from unbraid.diagnosis._findings import Findings

_DOUBTS = {
    "drift": "{} a drift, with too few returns to the same values to be tested.",
    "private": "{} the signal of a single channel, which no other channel bears out.",
    "duplicate": "{} largely a function of slower factors.",
    "unstable": "{} not the same from other stretches of time, other channels or other seeds.",
    "untested": "{} slow, but too few pairs were held out to judge the axes.",
}


def verdict(found: Findings) -> tuple[str, str]:
    dead, identified = found.having("dead"), found.having("identified")
    if len(dead) == len(found.names):
        return "none", (
            "The two halves of a held-out pair do not depend on each other in any factor. The "
            "factors are arbitrary: do not interpret them."
        )
    doubts = [
        f"{listed(pair)} form a ring, whose angle is found up to a turn and a mirror."
        for pair in found.rings
        if set(pair) & set(found.having("ring"))
    ]
    doubts += [
        f"{listed(group)} are found only up to a linear mix of each other."
        for group in found.mixed
        if len(group) > 1
    ]
    if cut := found.names[found.alone_on_a_ring].tolist():
        doubts.append(f"{are(cut)} alone on a circle, which one factor can only fold or cut open.")
    if lone := [group[0] for group in found.mixed if len(group) == 1 and group[0] not in cut]:
        doubts.append(f"{listed(lone)} may be mixed with a factor that the model lacks.")
    doubts += [text.format(are(who)) for key, text in _DOUBTS.items() if (who := found.having(key))]
    remarks = [f"{are(dead)} no better than noise."] if dead else []
    if apart := found.names[found.between_recordings].tolist():
        remarks.append(
            f"{are(apart)} mostly differences between recordings. If those are baselines, "
            'center="recording" takes them away.'
        )
    if doubts:
        rest = [f"{are(identified)} identified."] if identified else []
        return "subspace", " ".join(doubts + rest + remarks)
    subject = are(identified) if dead else "Each factor is"
    reason = " up to sign and scale: no mix suits the data as well, in any stretch of time."
    return "axes", " ".join([f"{subject} identified{reason}", *remarks])


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def are(names: Sequence[str]) -> str:
    return f"{listed(names)} {'are' if len(names) > 1 else 'is'}"
