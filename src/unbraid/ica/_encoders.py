"""Building the encoder that the settings name."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.nn import FastEncoder, PaperEncoder

Architecture = dict[str, Any]  # saved in model files, so that defaults are free to change


def choose_architecture(encoder: str | nn.Module, n_inputs: int, n_outputs: int) -> Architecture:
    sizes = {"n_inputs": n_inputs, "n_outputs": n_outputs}
    if isinstance(encoder, nn.Module):
        return {"kind": "custom", **sizes}
    if encoder == "paper":
        return {"kind": "paper", **sizes}
    return {"kind": "fast", **sizes, "width": max(64, 6 * n_outputs), "depth": 2}


def build_encoder(architecture: Architecture, own: object, generator: torch.Generator) -> nn.Module:
    """A fresh preset, or a copy of the user's ``own`` module, which is left as it is."""
    sizes = {name: size for name, size in architecture.items() if name != "kind"}
    if architecture["kind"] == "custom":
        assert isinstance(own, nn.Module)
        return deepcopy(own).cpu().float()
    preset = {"fast": FastEncoder, "paper": PaperEncoder}[architecture["kind"]]
    return preset(**sizes, generator=generator)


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
