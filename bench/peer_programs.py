"""The programs of peers.py, each written for JAX and for PyTorch, and how each runtime runs one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from jax import lax
from jaxlib import xla_client
from safetensors.numpy import load_file

Array = Any  # of NumPy, JAX or PyTorch
Weights = dict[str, Array]
Function = Callable[..., Any]
Call = Callable[[], Array]
Runtimes = dict[str, Callable[[], Call]]

torch.set_grad_enabled(False)
rng = np.random.default_rng(0)
HLOX = jax.devices()[0]
XLA = xla_client.make_cpu_client(asynchronous=False).devices()[0]


# Runtimes. Each returns a function without arguments that runs once and gives the first result.


def on_jax(device: Any, model: Function, weights: Any, inputs: list[Array]) -> Call:
    call, arguments = jax.jit(model), jax.device_put([weights, *inputs], device)
    return lambda: jax.tree.leaves(jax.block_until_ready(call(*arguments)))[0]


class Bound(torch.nn.Module):
    """A function of named weights, as a module that can be frozen and exported."""

    def __init__(self, model: Function, weights: Weights) -> None:
        super().__init__()
        self.model, self.names = model, list(weights)
        self.values = torch.nn.ParameterList(torch.as_tensor(w) for w in weights.values())

    def forward(self, *inputs: Array) -> tuple[Array, ...]:
        return self.model(dict(zip(self.names, self.values, strict=True)), *inputs)


def on_torch(module: torch.nn.Module, inputs: list[Array], compiled: bool = False) -> Call:
    call = torch.compile(module.eval(), fullgraph=True) if compiled else module.eval()
    inputs = [torch.as_tensor(x) for x in inputs]
    return lambda: call(*inputs)[0]


def on_ort(model: str | bytes, inputs: list[Array]) -> Call:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.inter_op_num_threads = len(os.sched_getaffinity(0)), 1
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    feed = {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def on_ort_exported(module: torch.nn.Module, inputs: list[Array]) -> Call:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        torch.onnx.export(module.eval(), tuple(map(torch.as_tensor, inputs)), path, verbose=False)
        return on_ort(path, inputs)


def usual_runtimes(
    model: Function,
    weights: Weights,
    inputs: list[Array],
    module: torch.nn.Module,
    torch_inputs: list[Array],
) -> Runtimes:
    return {
        "hlox": lambda: on_jax(HLOX, model, weights, inputs),
        "xla": lambda: on_jax(XLA, model, weights, inputs),
        "torch": lambda: on_torch(module, torch_inputs),
        "ort": lambda: on_ort_exported(module, torch_inputs),
        "inductor": lambda: on_torch(module, torch_inputs, compiled=True),
    }


# Work. Each yields a title and its runtimes.


def pretrained(repository: str) -> Weights:
    stored = load_file(hf_hub_download(repository, "model.safetensors"))
    return {k.removeprefix("transformer."): v for k, v in stored.items() if v.dtype == np.float32}


def jax_norm(w: Weights, name: str, x: Array, epsilon: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = lax.rsqrt(jnp.mean(centred**2, -1, keepdims=True) + epsilon)
    return centred * scale * w[f"{name}.weight"] + w[f"{name}.bias"]


def torch_norm(w: Weights, name: str, x: Array, epsilon: float) -> Array:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"], epsilon)


def jax_attend(q: Array, k: Array, v: Array, visible: Array) -> Array:
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(visible, scores, -1e9)) @ v


def minilm() -> Iterator[tuple[str, Runtimes]]:
    def bert(
        linear: Function,
        norm: Function,
        attend: Function,
        gelu: Function,
        w: Weights,
        tokens: Array,
        mask: Array,
    ) -> tuple[Array]:
        def dense(name: str, x: Array) -> Array:
            return linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

        x = w["embeddings.word_embeddings.weight"][tokens]
        x = x + w["embeddings.position_embeddings.weight"][:128]
        x = x + w["embeddings.token_type_embeddings.weight"][0]
        x = norm(w, "embeddings.LayerNorm", x, 1e-12)
        for layer in (f"encoder.layer.{i}" for i in range(6)):
            q, k, v = (
                dense(f"{layer}.attention.self.{part}", x).reshape(8, 128, 12, 32).swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            mixed = attend(q, k, v, mask[:, None, None] > 0).swapaxes(1, 2).reshape(x.shape)
            x = x + dense(f"{layer}.attention.output.dense", mixed)
            x = norm(w, f"{layer}.attention.output.LayerNorm", x, 1e-12)
            x = x + dense(f"{layer}.output.dense", gelu(dense(f"{layer}.intermediate.dense", x)))
            x = norm(w, f"{layer}.output.LayerNorm", x, 1e-12)
        return (x,)

    weights = pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = rng.integers(1000, 30_000, (8, 128))
    mask = (np.arange(128) < rng.integers(64, 129, (8, 1))).astype(np.int64)
    gelu = partial(jax.nn.gelu, approximate=False)
    model = partial(bert, lambda x, w, b: x @ w.T + b, jax_norm, jax_attend, gelu)
    module = Bound(
        partial(bert, F.linear, torch_norm, F.scaled_dot_product_attention, F.gelu), weights
    )
    inputs = [tokens.astype(np.int32), mask.astype(np.int32)]
    runtimes = usual_runtimes(model, weights, inputs, module, [tokens, mask])

    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    runtimes["ort"] = lambda: on_ort(published, [tokens, mask, np.zeros_like(tokens)])
    yield "all-MiniLM-L6-v2, 8x128 tokens", runtimes


def resnet50() -> Iterator[tuple[str, Runtimes]]:
    """Batch normalisation is folded into the convolutions for every runtime."""

    def network(
        conv: Function,
        relu: Function,
        pool: Function,
        spatial: tuple[int, int],
        w: Weights,
        x: Array,
    ) -> tuple[Array]:
        x = pool(relu(conv(w, "conv1", x, 2)))
        for stage, blocks in enumerate([3, 4, 6, 3], 1):
            for i in range(blocks):
                name, stride = f"layer{stage}.{i}", 2 if i == 0 and stage > 1 else 1
                y = relu(conv(w, f"{name}.conv2", relu(conv(w, f"{name}.conv1", x, 1)), stride))
                shortcut = conv(w, f"{name}.downsample.0", x, stride) if i == 0 else x
                x = relu(conv(w, f"{name}.conv3", y, 1) + shortcut)
        return (x.mean(spatial) @ w["fc.weight"].T + w["fc.bias"],)

    def jax_conv(w: Weights, name: str, x: Array, stride: int) -> Array:
        kernel, layout = w[f"{name}.weight"], ("NHWC", "HWIO", "NHWC")
        padding = [(len(kernel) // 2,) * 2] * 2
        y = lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)
        return y + w[f"{name}.bias"]

    def jax_pool(x: Array) -> Array:
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    def torch_conv(w: Weights, name: str, x: Array, stride: int) -> Array:
        kernel = w[f"{name}.weight"]
        return F.conv2d(x, kernel, w[f"{name}.bias"], stride, kernel.shape[-1] // 2)

    stored = pretrained("timm/resnet50.a1_in1k")
    weights = {name: stored[name] for name in ("fc.weight", "fc.bias")}
    for name in [k.removesuffix(".weight") for k, v in stored.items() if v.ndim == 4]:
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + 1e-5)
        weights[f"{name}.weight"] = stored[f"{name}.weight"] * scale[:, None, None, None]
        weights[f"{name}.bias"] = stored[f"{norm}.bias"] - stored[f"{norm}.running_mean"] * scale
    hwio = {k: v.transpose(2, 3, 1, 0).copy() if v.ndim == 4 else v for k, v in weights.items()}
    model = partial(network, jax_conv, jax.nn.relu, jax_pool, (1, 2))
    torch_model = partial(network, torch_conv, F.relu, lambda x: F.max_pool2d(x, 3, 2, 1), (2, 3))
    module = Bound(torch_model, weights).to(memory_format=torch.channels_last)
    image = rng.standard_normal((1, 224, 224, 3), np.float32)
    nchw = image.transpose(0, 3, 1, 2)
    runtimes = usual_runtimes(model, hwio, [image], module, [nchw])
    runtimes["ort"] = lambda: on_ort_exported(Bound(torch_model, weights), [nchw.copy()])
    yield "ResNet-50, one 224x224 image", runtimes


def distilgpt2() -> Iterator[tuple[str, Runtimes]]:
    """One token after 128 cached ones. Each runtime returns the logits and the longer cache."""

    def decode(
        norm: Function,
        attend: Function,
        gelu: Function,
        concatenate: Function,
        w: Weights,
        token: Array,
        *cache: Array,
    ) -> tuple[Array, ...]:
        def dense(name: str, x: Array) -> Array:
            return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

        x, longer = w["wte.weight"][token] + w["wpe.weight"][128], []
        for i in range(6):
            qkv = dense(f"h.{i}.attn.c_attn", norm(w, f"h.{i}.ln_1", x, 1e-5)).reshape(
                3, 1, 12, 1, 64
            )
            longer += [concatenate([cache[2 * i + j], qkv[1 + j]], 2) for j in range(2)]
            x = x + dense(f"h.{i}.attn.c_proj", attend(qkv[0], *longer[-2:]).reshape(1, 768))
            hidden = dense(f"h.{i}.mlp.c_fc", norm(w, f"h.{i}.ln_2", x, 1e-5))
            x = x + dense(f"h.{i}.mlp.c_proj", gelu(hidden))
        return norm(w, "ln_f", x, 1e-5) @ w["wte.weight"].T, *longer

    weights = {k: v for k, v in pretrained("distilbert/distilgpt2").items() if v.ndim < 3}
    cache = list(rng.standard_normal((12, 1, 12, 128, 64), np.float32))
    model = partial(
        decode, jax_norm, partial(jax_attend, visible=True), jax.nn.gelu, jnp.concatenate
    )
    gelu = partial(F.gelu, approximate="tanh")
    module = Bound(
        partial(decode, torch_norm, F.scaled_dot_product_attention, gelu, torch.cat), weights
    )
    token = np.array([1234])
    runtimes = usual_runtimes(
        model, weights, [token.astype(np.int32), *cache], module, [token, *cache]
    )
    yield "distilgpt2, one token", runtimes


def matmul() -> Iterator[tuple[str, Runtimes]]:
    from onnx import TensorProto, helper, numpy_helper
    from scipy.linalg import blas

    def product_graph(w: Array) -> bytes:
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
        node = helper.make_node("MatMul", ["x", "w"], ["y"])
        graph = helper.make_graph([node], "product", [x], [y], [numpy_helper.from_array(w, "w")])
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()

    def model(w: Array, x: Array) -> Array:
        return x @ w

    def openblas(x: Array, w: Array) -> Array:
        return blas.sgemv(1, w.T, x[0]) if len(x) == 1 else blas.sgemm(1, w.T, x.T).T

    def runtimes(x: Array, w: Array) -> Runtimes:
        return {
            "hlox": lambda: on_jax(HLOX, model, w, [x]),
            "xla": lambda: on_jax(XLA, model, w, [x]),
            "openblas": lambda: partial(openblas, x, w),
            "mkl": lambda: partial(torch.mm, torch.tensor(x), torch.tensor(w)),
            "ort": lambda: on_ort(product_graph(w), [x]),
        }

    shapes = [(1024, 1024, 1024), (1, 4096, 4096), (8, 4096, 4096), (32, 768, 3072)]
    shapes += [(128, 768, 3072), (2048, 64, 2048), (64, 16384, 64), (16384, 256, 8)]
    for m, k, n in shapes:
        x, w = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        yield f"f32 {m}x{k} by {k}x{n}", runtimes(x, w)


def attention() -> Iterator[tuple[str, Runtimes]]:
    def model(_: None, q: Array, k: Array, v: Array) -> Array:
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    def fused(*arrays: Array) -> Call:
        q, k, v = (torch.tensor(own.swapaxes(1, 2).copy()) for own in arrays)
        return lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True).swapaxes(1, 2)

    arrays = list(rng.standard_normal((3, 1, 4096, 2, 64), np.float32))
    runtimes = {"hlox": lambda: on_jax(HLOX, model, None, arrays), "torch": lambda: fused(*arrays)}
    yield "causal attention, 2 heads of 4,096 tokens", runtimes
