"""The estimator's arguments, checked: the one configuration of a fit."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from unbraid._checks import check_betas, check_choice, check_count
from unbraid._errors import InputError
from unbraid._limits import LONGEST_WINDOW, check_window
from unbraid.data.durations import is_duration, rows_in
from unbraid.losses._equations import EQUATIONS
from unbraid.losses._module import OFFSETS
from unbraid.preprocessing.filters import NARROWEST_POWER

PRESETS = ("auto", "fast", "linear", "paper", "kitti", "resnet18")
FEATURES = ("auto", "levels", "counts", "power")
UNSMOOTHED, ANY_WIDTH = (1, 1), (1, LONGEST_WINDOW)


@dataclass(frozen=True)
class Settings:
    """None stands for "auto"."""

    n_components: int  # 0 until "auto" has been settled
    loss: str
    betas: tuple[float, ...] | None
    offsets: str
    box: bool
    lag: tuple[int, int] | None
    window: int
    widths: tuple[int, int]  # of the smoothing: the narrowest and the widest that may be used
    features: str | None
    encoder: str | tuple[nn.Module, ...]  # a preset, or the user's modules
    max_steps: int | None
    batch_size: int | None
    centres_recordings: bool

    @property
    def has_small_steps(self) -> bool:
        """On tables. Torch's threads would then cost more than they save."""
        return self.preset in ("fast", "linear")

    @property
    def preset(self) -> str | None:
        """The built-in encoder, unless the user has brought their own."""
        if not isinstance(self.encoder, str):
            return None
        return "fast" if self.encoder == "auto" else self.encoder

    @property
    def asks_for_filters(self) -> bool:
        """Whether the arguments rule out taking the rows as they are."""
        return self.widths[0] > 1 or self.features in ("counts", "power")

    @property
    def asks_for_single_rows(self) -> bool:
        """Whether the arguments promise a model that takes rows in any order."""
        return self.widths == UNSMOOTHED and self.window == 1

    @property
    def shortest_lag(self) -> int:
        return self.lag[0] if self.lag else self.window

    @property
    def rows_of_a_pair(self) -> int:
        """The most that a pair of the narrowest windows takes."""
        return self.lags[1] + self.widths[0] + self.window - 1

    @property
    def lags(self) -> tuple[int, int]:
        """Unless it is given, the lag at which the narrowest windows of a pair just share no
        row."""
        return self.lag or (self.widths[0] + self.window - 1,) * 2


def check_settings(
    params: dict[str, Any],
    period: float | None = None,
    *,
    paired: bool = False,
    frames: bool = False,
) -> Settings:
    """``paired`` is for explicit pairs, and ``frames`` for images."""

    def is_auto(name: str) -> bool:
        return isinstance(params[name], str) and params[name] == "auto"

    def count_or_auto(name: str, least: int) -> int | None:
        return (
            None if is_auto(name) else check_count(f"{name}, unless 'auto',", params[name], least)
        )

    n_components = count_or_auto("n_components", 1) or 0
    window, beta = check_count("window", params["window"]), params["beta"]
    check_window(window)
    per_factor = isinstance(beta, list | tuple) or getattr(beta, "shape", ()) != ()
    if not n_components and (per_factor or own_encoders(params["encoder"])):
        raise InputError(
            "Your own encoder, or a beta for each factor, fixes the number of factors. Give that "
            "number as n_components, in place of 'auto'."
        )
    encoder = own_encoders(params["encoder"]) or check_choice(
        "encoder, unless it is a torch.nn.Module or a pair of them,", params["encoder"], PRESETS
    )
    box = check_choice("output", params["output"], ("unbounded", "box")) == "box"
    if box and encoder == "linear":
        raise InputError("A box bends the factors, so it cannot be linear. Leave one of them out.")

    lag, widths = (
        None if is_auto(name) else _rows(name, params[name], period)
        for name in ("lag", "smoothing")
    )
    features = check_choice("features", params["features"], FEATURES)
    if paired and (lag not in (None, UNSMOOTHED) or window != 1):
        raise InputError("Explicit pairs have no lag or window. Leave both out, or use fit.")
    centres = check_choice("center", params["center"], ("all", "recording")) == "recording"
    if centres and (paired or frames):
        what = "Explicit pairs are in no recording" if paired else "Frames have no baselines"
        raise InputError(f"{what}. Leave center at 'all'.")
    is_filtered = widths not in (None, UNSMOOTHED) or features in ("counts", "power")
    if is_filtered and (paired or frames):
        what = "Explicit pairs have no order in time" if paired else "Frames are not smoothed"
        raise InputError(f"{what}. Leave smoothing and features at 'auto'.")
    if paired or frames or encoder not in ("auto", "fast", "linear"):
        # Such an encoder expects the channels, and one width of them if any is asked for.
        widths = widths or (ANY_WIDTH if features == "power" else UNSMOOTHED)
        features = "levels" if features == "auto" else features
    return Settings(
        n_components=n_components,
        loss=check_choice("loss", params["loss"], EQUATIONS),
        betas=None if is_auto("beta") else check_betas(beta, n_components or 1),
        offsets=check_choice("offsets", params["offsets"], OFFSETS),
        box=box,
        lag=lag,
        window=window,
        widths=_check_widths(widths or ANY_WIDTH, features),
        features=None if features == "auto" else features,
        encoder=encoder,
        max_steps=count_or_auto("max_steps", 1),
        batch_size=count_or_auto("batch_size", 2),
        centres_recordings=centres,
    )


def check_missing(missing: object) -> str:
    return check_choice("missing", missing, ("error", "gap", "impute"))


def own_encoders(encoder: object) -> tuple[nn.Module, ...]:
    """The user's module, or pair of modules; nothing for anything else."""
    modules = encoder if isinstance(encoder, tuple | list) and len(encoder) == 2 else [encoder]
    found = tuple(one for one in modules if isinstance(one, nn.Module))
    return found if len(found) == len(modules) else ()


def _rows(name: str, value: Any, period: float | None) -> tuple[int, int]:
    """From rows or a duration, or from a range of those."""
    ends = [
        rows_in(name, end, period) if is_duration(end) else check_count(name, end)
        for end in (value if isinstance(value, tuple | list) else [value] * 2)
    ]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(
            f"{name} must be 'auto', a number of rows, a duration, or (low, high) in that order; "
            f"not {value!r}."
        )
    return ends[0], ends[1]


def _check_widths(widths: tuple[int, int], features: str) -> tuple[int, int]:
    if widths[0] > LONGEST_WINDOW:
        raise InputError(
            f"A smoothing of {widths[0]:,} rows is past the limit of {LONGEST_WINDOW:,}. Lower "
            "smoothing, or downsample the data."
        )
    if features == "power" and widths[1] < NARROWEST_POWER:
        raise InputError(
            f"features='power' takes a smoothing of at least {NARROWEST_POWER} rows, to hold a few "
            "cycles. Raise smoothing, or leave it at 'auto'."
        )
    return max(widths[0], NARROWEST_POWER * (features == "power")), min(widths[1], LONGEST_WINDOW)
