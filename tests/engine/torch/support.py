import hashlib

import torch
from torch.utils import _pytree as pytree


def digest(*values):
    """Of tensors and numpy arrays alike."""
    found = hashlib.sha256()
    for x in pytree.tree_leaves(values):
        x = torch.as_tensor(x).detach().cpu().contiguous()
        found.update(f"{x.dtype} {tuple(x.shape)}".encode())
        found.update(x.reshape(-1).view(torch.uint8).numpy().tobytes())
    return found.hexdigest()[:16]


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, backend="isoarch", **options)
