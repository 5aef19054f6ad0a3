"""The content of summary.json."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbraid._version import __version__
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.table import Table

if TYPE_CHECKING:
    from unbraid.report.report_data import ReportData

TOP_CHANNELS = 100
_FINDINGS = (
    "verdict",
    "explanation",
    "advice",
    "headline",
    "groups",
    "findings",
    "bits",
    "bits_interval",
    "linear_bits",
    "linear_bits_interval",
    "overfitting",
    "held_out",
    "mixed",
    "rings",
)
_READING = (
    "key",
    "lengths",
    "columns",
    "drop",
    "group",
    "time",
    "dates",
    "missing",
    "size",
    "gray",
    "period",
    "weights",
    "bin",
    "pivot",
    "topology",
    "select",
    "confidence",
    "encoding",
    "decimal",
    "transpose",
)


def summarise(
    report: "ReportData", tables: Sequence[Table], request: ReadOptions, settings: dict[str, Any]
) -> dict[str, Any]:
    model, diagnosis = report.model, report.diagnosis
    return {
        "version": __version__,
        "verdict": diagnosis.verdict,
        "diagnosis": {name: getattr(diagnosis, name) for name in _FINDINGS},
        "n_components": model.n_components_,
        "factors": [_factor(report, at, tables[0].labels) for at in range(model.n_components_)],
        "follows": json.loads(report.following.to_json(double_precision=4)),
        "runs": len(diagnosis.agreement) + 1,
        "files": report.files,
        "key": next((table.key for table in tables if table.key), None),
        "reading": {name: value for name, value in asdict(request).items() if name in _READING},
        "rows": len(report.factors),
        "recordings": len(report.lengths),
        "n_channels": model.n_features_in_,
        "channels": tables[0].channels,
        "frame_shape": model.frame_shape_,
        "settings": settings,
        "period": model._model.period,
        "features": model.features_,
        "smoothing": model.smoothing_,
        "lag": model.lag_,
        "candidates": model._model.candidates,
        "held_out_bits": model.held_out_bits_,
        "linear": model.linear_,
        "steps": model.n_steps_,
        "batch_size": model.batch_size_,
        "weight_decay": model.weight_decay_,
        "notes": report.notes,
    }


def _factor(report: "ReportData", at: int, channels: Sequence[str]) -> dict[str, Any]:
    from unbraid.diagnosis._result import top_channels  # brings torch, which can wait until now

    diagnosis = report.diagnosis
    row = diagnosis.factors.iloc[at]
    strongest = top_channels(diagnosis, at, channels, TOP_CHANNELS)
    return {
        "name": row.name,
        **row.astype(object).where(row.notna(), None),
        "agreement": diagnosis.agreement[:, at].tolist(),
        "attribution": {name: float(f"{weight:.4g}") for name, weight, _ in strongest},
        "loadings": {name: float(f"{slope:.4g}") for name, _, slope in strongest},
    }


def read_summary(path: Path) -> dict[str, Any]:
    """Empty if it cannot be read, for a model can do without."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
