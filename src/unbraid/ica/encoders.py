"""Building the encoder that the settings name."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.nn import (
    FastEncoder,
    KeypointEncoder,
    KittiEncoder,
    LinearEncoder,
    PaperEncoder,
    ResNet18,
)

Architecture = dict[str, Any]  # saved in model files, so that defaults are free to change


class Traits(NamedTuple):
    """All that the stages of a fit may know of an encoder. The defaults suit any module."""

    slowdown: float = 0.4  # its learning rate, as a share of the fast encoder's
    has_linear_path: bool = False  # its outputs are `shortcut(inputs)`, plus `last(...)` if any
    starts_linear: bool = False  # the rest adds nothing at first, but can be trained
    has_keypoints: bool = False  # it has the methods of `KeypointEncoder`


_TRAITS = {
    "fast": Traits(slowdown=1.0, has_linear_path=True, starts_linear=True),
    "linear": Traits(has_linear_path=True),
    "keypoints": Traits(has_keypoints=True),
}
_KINDS: dict[str, Callable[..., nn.Module]] = {
    "fast": FastEncoder,
    "linear": LinearEncoder,
    "paper": PaperEncoder,
    "keypoints": KeypointEncoder,
    "kitti": KittiEncoder,
    "resnet18": ResNet18,
}
_FOR_FRAMES = ("kitti", "resnet18")


def traits_of(architecture: Architecture) -> Traits:
    return _TRAITS.get(architecture["kind"], Traits())


def choose_architecture(
    preset: str | None, shape: Sequence[int], n_outputs: int, has_many_frames: bool = False
) -> Architecture:
    """For inputs of this shape: channels, or a frame. No ``preset`` is the user's own module."""
    if len(shape) > 1:
        return _for_frames(preset, list(shape), n_outputs, has_many_frames)
    if preset in _FOR_FRAMES:
        raise InputError(
            f"The encoder {preset!r} is for frames of shape (time, [colours,] height, width). For "
            "a table of channels, use 'auto' or 'paper'."
        )
    sizes = {"n_inputs": shape[0], "n_outputs": n_outputs}
    if preset != "fast":
        return {"kind": preset or "custom", **sizes}
    widths = {"width": max(32, 2 * n_outputs), "hidden": max(48, 4 * n_outputs)}
    return {"kind": "fast", **sizes, **widths, "depth": 4}


def _for_frames(
    preset: str | None, frame: list[int], n_outputs: int, is_large: bool
) -> Architecture:
    if preset == "paper":
        raise InputError("The paper has two encoders for frames. Choose 'kitti' or 'resnet18'.")
    if preset == "kitti" and min(frame[1:]) < KittiEncoder.SMALLEST:
        raise InputError(
            f"The encoder 'kitti' takes frames of at least {KittiEncoder.SMALLEST} pixels a side, "
            f"but these have {frame[2]} x {frame[1]}. Use 'auto'."
        )
    sizes = {"frame": frame, "n_outputs": n_outputs}
    if preset != "fast":
        return {"kind": preset or "custom", **sizes}
    width, depth, keypoints, hidden = (48, 2, 32, 256) if is_large else (32, 1, 16, 0)
    widths = {"width": width, "keypoints": max(keypoints, n_outputs), "hidden": hidden}
    return {"kind": "keypoints", **sizes, **widths, "depth": depth}


def build_encoders(
    architectures: Sequence[Architecture], own: Sequence[object], generator: torch.Generator
) -> list[nn.Module]:
    """Fresh presets, or copies of the user's ``own`` modules; one module may serve both sides."""
    encoders = []
    for side, architecture in enumerate(architectures):
        sizes = {name: size for name, size in architecture.items() if name != "kind"}
        if architecture["kind"] == "custom":
            module = own[side % len(own)]
            assert isinstance(module, nn.Module)
            encoders.append(deepcopy(module).cpu().float())
        else:
            encoders.append(_KINDS[architecture["kind"]](**sizes, generator=generator))
    return encoders


def check_architectures(architectures: Sequence[Architecture], n_weights: int) -> None:
    """A file must not make `build_encoders` set aside far more weights than it holds."""
    for sizes in architectures:
        if sizes["kind"] in ("linear", "keypoints", *_FOR_FRAMES):
            _check_on_paper(sizes, n_weights)
        elif sizes["kind"] != "custom":
            n_in, n_out = sizes["n_inputs"], sizes["n_outputs"]
            width, hidden = (sizes.get(name, 10 * n_out) for name in ("width", "hidden"))
            depth = sizes.get("depth", 1)
            needed = (n_in + n_out + depth * hidden) * width + n_in * n_out
            if min(n_in, n_out, width, hidden, depth) < 1 or needed > n_weights:
                raise ValueError("it declares a larger encoder than it holds")


def _check_on_paper(sizes: Architecture, n_weights: int) -> None:
    """The meta device has shapes but no memory."""
    if sizes.get("depth", 0) <= 100:
        with torch.device("meta"):
            (encoder,) = build_encoders([sizes], (), torch.Generator())
        if sum(part.numel() for part in encoder.parameters()) <= n_weights:
            return
    raise ValueError("it declares a larger encoder than it holds")


def check_encoder(encoder: nn.Module, example: Tensor, n_outputs: int) -> None:
    """Try the encoder on a few rows, which also gives lazy layers their shapes."""
    shape = ", ".join(map(str, example.shape[1:]))
    what = "the rows of a window side by side" if example.ndim == 2 else "colours first"
    contract = f"The encoder must map (batch, {shape}), {what}, to (batch, {n_outputs})"
    try:
        with torch.no_grad():
            output = encoder.eval()(example)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{contract}, but it failed on such input: {error}") from error
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != (len(example), n_outputs):
        raise InputError(f"{contract}, but for a batch of {len(example)} it gave {found}.")
    if not any(parameter.requires_grad for parameter in encoder.parameters()):
        raise InputError("The encoder has nothing to train. Add a layer such as torch.nn.Linear.")
