"""What a fit chose, in words, for the terminal and the report."""

from unbraid.data.durations import in_words
from unbraid.ica import ContrastiveICA

_FEATURES = {"levels": "levels", "counts": "counts (as square roots)", "power": "band power"}
_REASONS = {
    "linear": "The rows have no memory, or a linear map rebuilds nearly all of the channels.",
    "exact": "The rows are clean enough to be unmixed one by one.",
    "multiscale": "Single rows say too little, or are too far from a clean random walk.",
}


def rows_in_words(rows: int | tuple[int, int], period: float | None) -> str:
    ends = rows if isinstance(rows, tuple) else (rows,)
    text = f"{' to '.join(map(str, ends))} row{'s' * (ends[-1] > 1)}"
    return f"{text} ({' to '.join(in_words(end * period) for end in ends)})" if period else text


def choice_in_words(model: ContrastiveICA) -> str:
    """One sentence. Rows are given as durations too if the period is known."""
    fitted = model._model
    narrowest, widest = min(fitted.embedding.widths), max(fitted.embedding.widths)
    smoothing = "no smoothing (width 1)"
    if widest > 1:
        smoothing = f"smoothing over a width of {rows_in_words(widest, fitted.period)}"
    if widest > narrowest:
        smoothing = (
            f"smoothing over widths of {rows_in_words((narrowest, widest), fitted.period)}, "
            f"of which {rows_in_words(model.smoothing_, fitted.period)} weighs most,"
        )
    return (
        f"Features: {_FEATURES[model.features_]}, with {smoothing} and a lag of "
        f"{rows_in_words(model.lag_, fitted.period)}; method: {fitted.solver}."
    )


def reason_in_words(model: ContrastiveICA) -> str:
    """One sentence on why that solver was chosen."""
    if len(model.candidates_) == 1:
        return "The arguments or the kind of data left no other."
    return _REASONS[model._model.solver]
