"""``unbraid evaluate``."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unbraid._checks import check_choice, quoted
from unbraid._errors import InputError
from unbraid.cli.common.inputs import blaming, read_inputs
from unbraid.cli.common.outputs import check_folder, factors_name, unused_folder
from unbraid.cli.common.terminal import show, tell
from unbraid.io.atomic import replacing, write_text
from unbraid.io.factors import FORMATS
from unbraid.io.formats import format_of
from unbraid.io.read_options import ReadOptions, matching
from unbraid.io.tables.table import Table
from unbraid.metrics._evaluation import Evaluation, evaluate
from unbraid.metrics._tables import ROWS_PER_CLASS, which_discrete
from unbraid.report.figures import matched_correlations

SCORES, PICTURE = "evaluation.json", "correlations.png"
TITLES = {"mcc": "MCC", "r2": "R2", "mig": "MIG", "sap": "SAP"}


class Source(NamedTuple):
    path: Path
    key: str | None
    columns: Sequence[str]
    encoding: str | None = None
    decimal: str | None = None


def run(
    factors: Source,
    truth: Source,
    kinds: Mapping[str, Sequence[str]],
    method: str,
    folder: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    """``kinds`` has the columns given to --discrete and to --continuous."""
    check_choice("--method", method, ("pearson", "spearman"))
    written = [path for kind in FORMATS if (path := factors.path / factors_name(kind)).is_file()]
    path = max(written, key=lambda path: path.stat().st_mtime, default=factors.path)
    folder = folder or unused_folder("unbraid-evaluation", force)
    check_folder(folder, (SCORES, PICTURE), (path, truth.path), force)
    estimated, true = _read_factors(path, factors), _read_truth(truth)
    _check_rows(estimated, true)
    if estimated.n_missing:
        rows = ~np.isnan(estimated.values).any(1)
        estimated, true = (replace(one, values=one.values[rows]) for one in (estimated, true))
    names, columns = true.labels, estimated.labels
    discrete, unordered = _kinds(true, kinds)
    if len(columns) < len(names):
        tell("note", f"{path} has fewer columns than there are true factors; the rest count as 0.")
    with blaming([estimated, true]):
        result = evaluate(true.values, estimated.values, discrete, unordered, method)

    summary = _summarise(result, names, columns, discrete)
    summary |= {"method": method, "rows": len(true.values), "files": [str(path), str(truth.path)]}
    text = json.dumps(summary, indent=2)
    picture = matched_correlations(result.correlations, result.matches, names, columns, method)
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / SCORES, text + "\n")
    with replacing(folder / PICTURE) as file:
        file.write(picture)
    if as_json:
        print(text)
    else:
        show(f"{_describe(result, summary)}\nWrote {SCORES}, {PICTURE} in {folder}")


def _request(source: Source, **more: Any) -> ReadOptions:
    taken = format_of(source.path).flags if source.path.is_file() else ()
    more |= {flag: getattr(source, flag) for flag in ("encoding", "decimal") if flag in taken}
    return ReadOptions(source.key, columns=source.columns, in_order=False, scoring=True, **more)


def _read_factors(path: Path, source: Source) -> Table:
    """Rows that a fit left empty are not scored, nor are the groups and angles that it added."""
    (table,) = read_inputs([path], _request(source, missing="gap")).tables
    own = [at for at, name in enumerate(table.labels) if re.fullmatch(r"factor_\d+", name)]
    if source.columns or not own:
        return table
    later = enumerate(table.labels[own[0] :], start=own[0])
    kept = [at for at, name in later if not re.fullmatch(r"angle_\d+|score", name)]
    if left_out := [name for at, name in enumerate(table.labels) if at not in kept]:
        tell("note", f"{path}: left out {quoted(left_out)}, beside the factors.")
    return replace(table, values=table.values[:, kept], labels=[table.labels[at] for at in kept])


def _read_truth(truth: Source) -> Table:
    try:
        return read_inputs([truth.path], _request(truth, text_as_classes=True)).tables[0]
    except InputError as error:  # the readers know only the flags of the first file
        message = str(error).replace("leave the column out with --drop", "choose with --columns")
        for flag in ("key", "columns"):
            message = message.replace(f" --{flag}", f" --truth-{flag}")
        raise InputError(message.replace("--key names", "--truth-key names")) from None


def _check_rows(estimated: Table, true: Table) -> None:
    remedy = "Row i of one must belong with row i of the other."
    if len(estimated.values) != len(true.values):
        raise InputError(
            f"{estimated.path} has {len(estimated.values)} rows and {true.path} has "
            f"{len(true.values)}. {remedy}"
        )
    for name in estimated.stamps.keys() & true.stamps.keys():
        try:
            ours, theirs = (table.stamps[name].astype(np.float64) for table in (estimated, true))
        except ValueError:  # dates, which may be spelled in two ways
            continue
        # By their order, which other units or another origin leave as it is.
        differ = np.flatnonzero(np.diff(ours) * np.diff(theirs) < 0)
        if len(differ):
            raise InputError(
                f"{estimated.path} and {true.path} are in different orders by their column "
                f"{name!r}, first at row {differ[0] + 1}, counting from 0. Sort them. {remedy}"
            )
    constant = np.flatnonzero(np.ptp(true.values.astype(np.float64), axis=0) == 0)
    if len(constant):
        raise InputError(
            f"{true.path}: {quoted(true.labels[at] for at in constant)} never changes, so has no "
            "score. Choose the other columns with --truth-columns."
        )


def _kinds(true: Table, kinds: Mapping[str, Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Which true factors are discrete, and which of those have no order."""
    names = true.labels
    named = {
        flag: np.isin(names, matching(str(true.path), f"--{flag}", patterns, names))
        for flag, patterns in kinds.items()
    }
    classes = np.array([len(np.unique(column)) for column in true.values.T])
    is_text = np.isin(names, true.text_channels)
    discrete = is_text | named["discrete"] | which_discrete(true.values, "auto")
    for wrong, cause in (
        (named["continuous"] & (is_text | named["discrete"]), "is text or is given as --discrete"),
        (
            discrete & (ROWS_PER_CLASS * classes > len(true.values)),
            "has too many values for classes",
        ),
    ):
        if wrong.any():
            raise InputError(
                f"{true.path}: {quoted(np.array(names)[wrong])} {cause}. Change --discrete or "
                "--continuous, or leave it out with --truth-columns."
            )
    return discrete & ~named["continuous"], is_text & (classes > 2)


def _summarise(
    result: Evaluation, names: list[str], columns: list[str], discrete: np.ndarray
) -> dict[str, Any]:
    def match(place: int) -> dict[str, Any]:
        column = result.matches.get(place)
        return {
            "true": names[place],
            "kind": "discrete" if discrete[place] else "continuous",
            "estimated": None if column is None else columns[column],
            "correlation": 0.0 if column is None else float(result.correlations[place, column]),
        }

    return {**result.scores, "matches": [match(place) for place in range(len(names))]}


def _describe(result: Evaluation, summary: dict[str, Any]) -> str:
    lines = []
    for name, score in result.scores.items():
        title = TITLES.get(name, name.replace("dci_", "DCI "))
        lines.append(f"{title:20}" + ("  none" if score is None else f"{score:6.3f}"))
    lines.append("")
    for match in summary["matches"]:
        partner = "nothing" if match["estimated"] is None else match["estimated"]
        lines.append(
            f"{match['correlation']:+.3f}  {match['true']} ({match['kind']}) and {partner}"
        )
    return "\n".join(lines)
