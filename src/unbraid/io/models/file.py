"""The one model format: safetensors, with a JSON description. See docs/reference/model-files.md."""

import hashlib
import json
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid._version import __version__
from unbraid.data.durations import seconds
from unbraid.io.atomic import replacing
from unbraid.io.models.migrations import migrated

FORMAT_VERSION = 3
CHECKPOINT = "checkpoint"  # in place of an estimator's name
# One key for everything: safetensors writes several keys in an order that changes between runs.
_KEY = "unbraid"


class SavedModel(NamedTuple):
    estimator: str
    description: dict[str, Any]
    tensors: dict[str, Tensor]


def plain_params(estimator: Any) -> dict[str, Any]:
    """The arguments as JSON can hold them, without the device."""

    def plain(value: Any) -> Any:
        if isinstance(value, nn.Module):
            return "custom"
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None
        if isinstance(value, tuple | list):
            return [plain(entry) for entry in value]
        if isinstance(value, timedelta | np.timedelta64):
            return f"{seconds('A duration', value)!r}s"
        return value.tolist() if hasattr(value, "tolist") else value

    params = estimator.get_params(deep=False)
    return {name: plain(value) for name, value in params.items() if name != "device"}


def write_model(path: Path, model: SavedModel) -> None:
    with replacing(path) as file:
        file.write(model_bytes(model))


def model_bytes(model: SavedModel) -> bytes:
    # Cloned, since safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: t.detach().cpu().contiguous().clone() for name, t in model.tensors.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": model.estimator,
        "description": model.description,
        "sha256": _checksum(model.description, tensors),
    }
    return safetensors.torch.save(tensors, {_KEY: json.dumps(header, allow_nan=False)})


def read_model(path: Path) -> SavedModel:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the model file in it, model.safetensors.")
    path.open("rb").close()  # the usual errors for a missing or unreadable file
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise damaged(path, str(error)) from None
    if _KEY not in metadata:
        raise InputError(
            f"{path} is a safetensors file, but not an unbraid model. Give a file that `save` or "
            "`unbraid fit` wrote."
        )
    try:
        header = json.loads(metadata[_KEY])
        version = header["format_version"]
        newer, known = version > FORMAT_VERSION, version in range(1, FORMAT_VERSION + 1)
        if known:
            model = SavedModel(str(header["estimator"]), header["description"], tensors)
            whole = header["sha256"] == _checksum(model.description, tensors)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, f"its description cannot be read: {error!r}") from None
    if newer:
        raise InputError(
            f"{path} has format version {version}, from a newer unbraid; this one ({__version__}) "
            f"reads up to version {FORMAT_VERSION}. Upgrade unbraid to open it."
        )
    if not known or not whole:
        raise damaged(path, "its content does not match its checksum or format version")
    try:
        return SavedModel(model.estimator, *migrated(version, *model))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise damaged(path, repr(error)) from None


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or is no unbraid model ({cause}). Copy it again, or fit anew."
    )


def _checksum(description: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, list(tensor.shape)]).encode())
        if tensor.numel():  # an empty one may have strides that cannot be viewed as bytes
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
