"""Rewriting the content of an older model file as the present format has it."""

from typing import Any

from torch import Tensor

# In format 1 each modality had fixed parts under "inputs.{side}.". These are the steps that they
# become, with the names of their tensors.
_FORMAT_1_STEPS = {
    "frame_scaling": ("frame_shape", "shrink", "mean", "deviation"),
    "scaling": ("limits", "mean", "deviation"),
    "whitening": ("projection",),
}
_NEW_IN_FORMAT_2 = "period", "fingerprint", "single_rows", "decoder", "rings"
# The solver that is most like each method of format 2. The others were linear.
_SOLVERS = {"plain network": "exact", "denoising network": "multiscale"}
_WIDTHS_THAT_SHOW_ORDER, _LEAST_MEMORY = 50, 0.05  # as format 2 judged shuffled rows

Content = tuple[dict[str, Any], dict[str, Tensor]]  # a description, and tensors


def migrated(
    version: int, estimator: str, description: dict[str, Any], tensors: dict[str, Tensor]
) -> Content:
    """Only `ContrastiveICA` has changed between formats."""
    for migrate in (
        (_from_format_1, _from_format_2)[version - 1 :] if estimator == "ContrastiveICA" else ()
    ):
        description, tensors = migrate(description, tensors)
    return description, tensors


def _from_format_1(description: dict[str, Any], tensors: dict[str, Tensor]) -> Content:
    """It neither smoothed nor chose among candidates."""
    rest, chains = dict(tensors), []
    for side in range(len(description["model"]["encoders"])):
        old, kinds = f"inputs.{side}.", list[str]()
        for kind, names in _FORMAT_1_STEPS.items():
            if old + names[0] in rest:
                rest |= {f"steps.{side}.{len(kinds)}.{n}": rest.pop(old + n) for n in names}
                kinds.append(kind)
        if names_left := [name for name in rest if name.startswith(old)]:
            new = f"steps.{side}.{len(kinds)}."
            rest |= {
                name.replace(old + "straightener.", new): rest.pop(name) for name in names_left
            }
            kinds.append("straightening")
        chains.append(kinds)
    only = {"method": "plain network", "features": "levels", "smoothing": 1, "score": None}
    added: dict[str, Any] = dict.fromkeys(_NEW_IN_FORMAT_2)
    added["candidates"] = [only | {"chosen": True}]
    return description | added | {"model": description["model"] | {"steps": chains}}, rest


def _from_format_2(description: dict[str, Any], tensors: dict[str, Tensor]) -> Content:
    """Its network and its density for single rows are dropped. Of those, only whether neighbouring
    rows were alike in training is still of use."""
    fitted, second, alone = description["fitted"], description["second"], description["single_rows"]
    (chosen,) = (one for one in description["candidates"] if one["chosen"])
    shows_order = alone is not None and alone["memory"] >= _LEAST_MEMORY
    first = {"n_features": fitted["n_features_in_"], "channels": description["channels"]}
    kept = "params", "lag", "period", "candidates", "fingerprint", "rings", "decoder"
    new = {
        "sides": [first | {"labels": description.get("labels")}]
        + ([second | {"labels": None}] if second else []),
        "solver": _SOLVERS.get(chosen["method"], "linear"),
        "training": {
            "betas": description["beta"],
            "bits": fitted["held_out_bits_"],
            "is_linear": fitted["linear_"],
            "batch_size": fitted["batch_size_"],
            "weight_decay": fitted["weight_decay_"],
            "history": fitted["history_"],
        },
        "rows_that_show_order": _WIDTHS_THAT_SHOW_ORDER * chosen["smoothing"]
        if shows_order
        else None,
        "model": description["model"] | {"multiscale": None},
        "monitor": description["decoder"] and {"width": 1},
        "intakes": [],
        "longest_step": None,
        "units": None,
    }
    dropped = "single_rows.", "decoder.lone_residuals."
    rest = {
        name.replace("decoder.residuals.", "monitor.residuals."): tensor
        for name, tensor in tensors.items()
        if not name.startswith(dropped)
    }
    return {name: description[name] for name in kept} | new, rest
