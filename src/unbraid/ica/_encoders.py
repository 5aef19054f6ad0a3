"""Building the encoder that the settings name."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.nn import FastEncoder, PaperEncoder

Architecture = dict[str, Any]  # saved in model files, so that defaults are free to change


def choose_architecture(preset: str | None, n_inputs: int, n_outputs: int) -> Architecture:
    """No ``preset`` stands for the user's own module."""
    sizes = {"n_inputs": n_inputs, "n_outputs": n_outputs}
    if preset != "fast":
        return {"kind": preset or "custom", **sizes}
    widths = {"width": max(32, 2 * n_outputs), "hidden": max(48, 4 * n_outputs)}
    return {"kind": "fast", **sizes, **widths, "depth": 4}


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
            preset = {"fast": FastEncoder, "paper": PaperEncoder}[architecture["kind"]]
            encoders.append(preset(**sizes, generator=generator))
    return encoders


def check_architectures(architectures: Sequence[Architecture], n_weights: int) -> None:
    """A file must not make `build_encoders` set aside far more weights than it holds."""
    for sizes in architectures:
        if sizes["kind"] != "custom":
            n_in, n_out = sizes["n_inputs"], sizes["n_outputs"]
            width, hidden = (sizes.get(name, 10 * n_out) for name in ("width", "hidden"))
            depth = sizes.get("depth", 1)
            needed = (n_in + n_out + depth * hidden) * width + n_in * n_out
            if min(n_in, n_out, width, hidden, depth) < 1 or needed > n_weights:
                raise ValueError("it declares a larger encoder than it holds")


def check_encoder(encoder: nn.Module, example: Tensor, n_outputs: int) -> None:
    """Try the encoder on a few rows, which also gives lazy layers their shapes."""
    contract = (
        f"The encoder must map (batch, {example.shape[1]}), the rows of a window side by side, "
        f"to (batch, {n_outputs})"
    )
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
