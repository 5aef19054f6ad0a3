"""Devices, seeds and torch's global state."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from unbraid._errors import InputError


def choose_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise InputError(f"The device {device!r} is not available ({cause}). Use 'cpu'.") from None
    return chosen


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """On the device, without waiting for the work that a GPU has queued."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def quickest_type(device: torch.device) -> torch.dtype:
    """For convolutions: bfloat16 where the hardware has it, which is about twice as fast."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Older releases of torch cannot tell.
        able: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
        has_it = device.type == "cpu" and able.get("avx512_bf16", False)
    return torch.bfloat16 if has_it else torch.float32


@contextmanager
def default_torch_state() -> Iterator[None]:
    """Float32 with gradients, new tensors on the CPU, and convolutions that repeat to the bit,
    whatever modes the caller has switched on."""
    dtype, cudnn = torch.get_default_dtype(), torch.backends.cudnn
    choices = cudnn.deterministic, cudnn.benchmark
    torch.set_default_dtype(torch.float32)
    cudnn.deterministic, cudnn.benchmark = True, False
    # As a context, a device slows every call into torch, so it is entered only if it has to be.
    on_cpu = nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")
    try:
        with (
            on_cpu,
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
        cudnn.deterministic, cudnn.benchmark = choices


@contextmanager
def private_torch_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a block, and put them back after it.

    Dropout, and layers as torch makes them, take no generator.
    """
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)
