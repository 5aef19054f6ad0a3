"""Writing a model's module as a file that runs without unbraid."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.ica.embedding import Embedding
from unbraid.ica.uses.module import FLAT_BATCH, Factors
from unbraid.io.atomic import replacing
from unbraid.preprocessing import FrameScaling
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
def export(module: Factors, embedding: Embedding, takes: dict[str, Any], path: Path) -> None:
    """The file is written only once its content has been loaded again and found right."""
    check_name(path)
    is_custom = embedding.architectures[0]["kind"] == "custom"
    shapes: list[tuple[int, ...]] = [(embedding.reach + 3,), (1,), (2 * embedding.reach + 7,)]
    if module.has_memory:
        shapes = [(batch, *shape) for batch, shape in zip((2, 1, 3), shapes, strict=True)]
    examples = [_example(embedding, shape) for shape in shapes]
    extra = {"inputs.json": json.dumps(takes)}
    is_program, content = path.suffix.lower() == EXPORTED_PROGRAM, io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # torch calls TorchScript deprecated; PLUMED needs it
            if is_program:
                loaded = _as_program(module, examples[0], content, extra)
            else:
                loaded = _as_torchscript(module, examples[0], content, extra, is_custom)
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


class _RefusingFlatBatches(nn.Module):
    """A trace forgets the checks of Python, and a script keeps them."""

    def __init__(self, traced: nn.Module, fewest_axes: int) -> None:
        super().__init__()
        self.traced, self.fewest_axes, self.message = traced, fewest_axes, FLAT_BATCH

    def forward(self, rows: Tensor) -> Tensor:
        if rows.dim() < self.fewest_axes:
            raise ValueError(self.message)
        return self.traced(rows)


def _as_program(
    module: Factors, example: Tensor, content: io.BytesIO, extra: dict[str, str]
) -> Callable[..., Tensor]:
    any_length = (dict.fromkeys(range(2 if module.has_memory else 1), torch.export.Dim.DYNAMIC),)
    program = torch.export.export(module, (example,), dynamic_shapes=any_length, strict=False)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which holds the paths of this installation
    torch.export.save(program, content, extra_files=extra)
    return torch.export.load(io.BytesIO(content.getvalue())).module()


def _as_torchscript(
    module: Factors, example: Tensor, content: io.BytesIO, extra: dict[str, str], is_custom: bool
) -> Callable[..., Tensor]:
    if is_custom:  # a trace follows only the branch that the example takes, and merely warns
        warnings.simplefilter("error", torch.jit.TracerWarning)
    traced = torch.jit.trace(module, example, check_trace=False)
    if module.has_memory:
        traced = torch.jit.script(_RefusingFlatBatches(traced, module.fewest_axes))
    torch.jit.save(traced, whole := io.BytesIO(), extra)
    with zipfile.ZipFile(whole) as archive, zipfile.ZipFile(content, "w") as kept:
        for part in archive.infolist():
            if not part.filename.endswith(".debug_pkl"):  # the callers' paths and source
                kept.writestr(zipfile.ZipInfo(part.filename), archive.read(part))
    return torch.jit.load(io.BytesIO(content.getvalue()))


def _example(embedding: Embedding, shape: tuple[int, ...]) -> Tensor:
    """Noise with about the means and deviations of the channels, in PLUMED's type."""
    first, rng = embedding.steps[0].channels, np.random.default_rng(shape)
    if isinstance(first, FrameScaling):
        noise = rng.normal(size=(*shape, *first.frame_shape))
        return torch.tensor(first.mean.mean() + first.deviation.mean() * noise).float()
    noise = rng.normal(size=(*shape, len(first.mean)))
    return torch.tensor(first.mean + first.deviation * noise).float()


def _check_alike(module: nn.Module, loaded: Callable[..., Tensor], example: Tensor) -> None:
    found = loaded(example.clone().requires_grad_())
    if not torch.allclose(found, module(example), TOLERANCE, TOLERANCE):
        raise ValueError("what was recorded of it gives other factors")
    if not found.requires_grad:
        raise ValueError("it passes no gradient")
