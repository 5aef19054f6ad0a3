"""Writing a model's module as a file that runs without unbraid."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.io.atomic import replacing
from unbraid.preprocessing import FrameScaling, Preprocessing, Scaling
from unbraid.training import default_torch_state

TORCHSCRIPT, EXPORTED_PROGRAM = (".ptc", ".pt"), ".pt2"
TOLERANCE = 1e-3


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (*TORCHSCRIPT, EXPORTED_PROGRAM):
        raise InputError(
            f"{path}: the name must end in .ptc or .pt for TorchScript, which PLUMED and OpenMM "
            "load, or in .pt2 for torch.export."
        )


@default_torch_state()
def export(module: nn.Module, steps: Preprocessing, is_custom: bool, path: Path) -> None:
    """The file is written only once its content has been loaded again and found right."""
    check_name(path)
    examples = [_example(steps, count) for count in (steps.reach + 3, 1, 2 * steps.reach + 7)]
    is_program, content = path.suffix.lower() == EXPORTED_PROGRAM, io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # torch calls TorchScript deprecated; PLUMED needs it
            if is_program:
                loaded = _as_program(module, examples[0], content)
            else:
                loaded = _as_torchscript(module, examples[0], content, is_custom)
        for example in examples:
            _check_alike(module, loaded, example)
    except Exception as error:  # torch's tracers fail in too many ways to list
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"The encoder cannot be exported to {path} ({type(error).__name__}: {cause}). It must "
            "consist of torch's own operations, and must not branch on its input. as_module() "
            "works with any encoder."
        ) from None
    with replacing(path) as file:
        file.write(content.getbuffer())


def _as_program(module: nn.Module, example: Tensor, content: io.BytesIO) -> Callable[..., Tensor]:
    any_length = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(module, (example,), dynamic_shapes=any_length, strict=False)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which holds the paths of this installation
    torch.export.save(program, content)
    return torch.export.load(io.BytesIO(content.getvalue())).module()


def _as_torchscript(
    module: nn.Module, example: Tensor, content: io.BytesIO, is_custom: bool
) -> Callable[..., Tensor]:
    if is_custom:  # a trace follows only the branch that the example takes, and merely warns
        warnings.simplefilter("error", torch.jit.TracerWarning)
    torch.jit.save(torch.jit.trace(module, example, check_trace=False), content)
    return torch.jit.load(io.BytesIO(content.getvalue()))


def _example(steps: Preprocessing, count: int) -> Tensor:
    """Noise with about the means and deviations of the channels, in PLUMED's type."""
    first, rng = (*steps.filters, steps.scaling)[0], np.random.default_rng(count)
    if isinstance(first, FrameScaling):
        noise = rng.normal(size=(count, *first.frame_shape))
        return torch.tensor(first.mean.mean() + first.deviation.mean() * noise).float()
    assert isinstance(first, Scaling)
    noise = rng.normal(size=(count, len(first.mean)))
    return torch.tensor(first.mean + first.deviation * noise).float()


def _check_alike(module: nn.Module, loaded: Callable[..., Tensor], example: Tensor) -> None:
    found = loaded(example.clone().requires_grad_())
    if not torch.allclose(found, module(example), TOLERANCE, TOLERANCE):
        raise ValueError("what was recorded of it gives other factors")
    if not found.requires_grad:
        raise ValueError("it passes no gradient")
