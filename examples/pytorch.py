"""Runs a PyTorch model on hlox through torchax, and compares it with PyTorch's own result.

pip install "torch==2.10.*" torchax
JAX_PLATFORMS=hlox python examples/pytorch.py
"""

import jax
import numpy as np
import torch
import torchax

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 32, 3, padding=1),
    torch.nn.GELU(),
    torch.nn.AdaptiveAvgPool2d(4),
    torch.nn.Flatten(),
    torch.nn.Linear(512, 10),
).eval()
images = torch.randn(8, 3, 32, 32)

weights, forward = torchax.extract_jax(model)
logits = jax.jit(forward)(weights, (images.numpy(),))

np.testing.assert_allclose(logits, model(images).detach().numpy(), atol=1e-5)
print(f"{logits.shape} logits on {logits.device.client.platform_version}, as PyTorch gives them")
