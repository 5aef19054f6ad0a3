"""Whether tensors stand for more than their numbers."""

import torch
from torch.autograd import forward_ad


def is_transformed() -> bool:
    """Within ``torch.func``, or forward-mode differentiation."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_traced() -> bool:
    """If so, no tensor may be read or kept, and only torch's operators may be called on one."""
    return torch.compiler.is_compiling() or is_transformed() or _is_recorded()


def _is_recorded() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()
