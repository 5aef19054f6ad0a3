"""Rejection sampling for many rows at once, which gives up rather than hang."""

from collections.abc import Callable

import numpy as np

from unbraid._errors import InputError

LEAST_ACCEPTED = 1e-3
_PROPOSALS_AT_ONCE = 2**14
_JUDGED_AFTER = 2**16  # proposals, so that bad luck is not taken for a low rate
_MOST_IN_VAIN = 2**22  # proposals for rows that are still waiting

# From row numbers, which may repeat, to a proposal for each and whether it is accepted.
Propose = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def first_accepted(propose: Propose, shape: tuple[int, int], what: str, remedy: str) -> np.ndarray:
    """For each row, its first proposal that is accepted."""
    result, n_proposed, n_accepted = np.empty(shape), 0, 0
    for start in range(0, shape[0], _PROPOSALS_AT_ONCE):
        waiting, tries = np.arange(start, min(start + _PROPOSALS_AT_ONCE, shape[0])), 0
        while len(waiting):
            # Stragglers get more proposals each round, so that they need few rounds.
            each = max(1, min(tries // 2, _PROPOSALS_AT_ONCE // len(waiting)))
            proposals, accepted = propose(waiting.repeat(each))
            table = accepted.reshape(len(waiting), each)
            done = np.flatnonzero(table.any(1))
            result[waiting[done]] = proposals[done * each + table[done].argmax(1)]
            waiting, tries = np.delete(waiting, done), tries + each
            n_proposed, n_accepted = n_proposed + len(accepted), n_accepted + int(accepted.sum())
            if n_proposed >= _JUDGED_AFTER and n_accepted < LEAST_ACCEPTED * n_proposed:
                raise InputError(
                    f"Only {n_accepted} of {n_proposed} {what} were accepted. {remedy}"
                )
            if tries * len(waiting) >= _MOST_IN_VAIN and tries > 1000:
                raise InputError(
                    f"For {len(waiting)} rows, none of {tries} {what} was accepted. {remedy}"
                )
    return result
