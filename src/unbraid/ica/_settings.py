"""The estimator's arguments, checked."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from unbraid._checks import check_betas, check_choice, check_count
from unbraid._errors import InputError
from unbraid._limits import check_window
from unbraid.losses._equations import EQUATIONS
from unbraid.losses._module import OFFSETS

PRESETS = ("auto", "fast", "paper", "kitti", "resnet18")
# The parts of the recipe that the ablation can take out.
PARTS = (
    "straightening",
    "stretching",
    "neighbourhoods",
    "tempering",
    "alignment",
    "soap",
    "cool-down",
    "steadying",
)


@dataclass(frozen=True)
class Settings:
    """None stands for "auto"."""

    n_components: int  # 0 until "auto" has been settled
    loss: str
    betas: tuple[float, ...] | None
    offsets: str
    box: bool
    lag: tuple[int, int]
    window: int
    encoder: str | tuple[nn.Module, ...]  # a preset, or the user's modules
    max_steps: int | None
    batch_size: int | None
    gaps: bool
    without: frozenset[str]


def check_settings(params: dict[str, Any], without: frozenset[str] = frozenset()) -> Settings:
    def is_auto(name: str) -> bool:
        return isinstance(params[name], str) and params[name] == "auto"

    def count_or_auto(name: str, least: int) -> int | None:
        return (
            None if is_auto(name) else check_count(f"{name}, unless 'auto',", params[name], least)
        )

    n_components = count_or_auto("n_components", 1) or 0
    check_window(check_count("window", params["window"]))
    beta = params["beta"]
    per_factor = isinstance(beta, list | tuple) or getattr(beta, "shape", ()) != ()
    if not n_components and (per_factor or own_encoders(params["encoder"])):
        raise InputError(
            "Your own encoder, or a beta for each factor, fixes the number of factors. Give that "
            "number as n_components, in place of 'auto'."
        )
    encoder = own_encoders(params["encoder"]) or check_choice(
        "encoder, unless it is a torch.nn.Module or a pair of them,", params["encoder"], PRESETS
    )
    return Settings(
        n_components=n_components,
        loss=check_choice("loss", params["loss"], EQUATIONS),
        betas=None if is_auto("beta") else check_betas(beta, n_components or 1),
        offsets=check_choice("offsets", params["offsets"], OFFSETS),
        box=check_choice("output", params["output"], ("unbounded", "box")) == "box",
        lag=_check_lag(params["lag"]),
        window=check_count("window", params["window"]),
        encoder="fast" if is_auto("encoder") else encoder,
        max_steps=count_or_auto("max_steps", 1),
        batch_size=count_or_auto("batch_size", 2),
        gaps=allows_gaps(params["missing"]),
        without=without,
    )


def allows_gaps(missing: object) -> bool:
    return check_choice("missing", missing, ("error", "gap")) == "gap"


def own_encoders(encoder: object) -> tuple[nn.Module, ...]:
    """The user's module, or pair of modules; nothing for anything else."""
    modules = encoder if isinstance(encoder, tuple | list) and len(encoder) == 2 else [encoder]
    found = tuple(one for one in modules if isinstance(one, nn.Module))
    return found if len(found) == len(modules) else ()


def _check_lag(lag: Any) -> tuple[int, int]:
    ends = [
        check_count("lag", end) for end in (lag if isinstance(lag, tuple | list) else [lag] * 2)
    ]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(
            f"lag must be a number of rows, or (low, high) in that order; not {lag!r}."
        )
    return ends[0], ends[1]
