"""The part of the integrity checks that runs in the student's process. It imports nothing of the host.

An ablation prevents learning, but the weights still change, so that the program runs as it usually would.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

import numpy as np

from rlgrade.model.scenario import GRADIENTS
from rlgrade.sandbox.child.frameworks import select_loaded_frameworks
from rlgrade.sandbox.child.instrumentation import Function, FunctionPatcher, set_monitoring_callback
from rlgrade.sandbox.child.plugins import ChildPlugin

_NOISE_STD = 1e-3


class IntegrityPlugin(ChildPlugin):
    """Ablates learning, and reports which of the submission's functions are called."""

    def get_operations(self) -> Mapping[str, Function]:
        """Return the operation `trace_calls`, after which each function's first call is sent as `called`."""
        return {"trace_calls": self._trace_calls}

    def start_run(self, options: Mapping[str, Any]) -> None:
        """Ablate the gradients or the "module:function" that `options["ablation"]` names, if it names either."""
        target = options.get("ablation", "")
        if target == GRADIENTS:
            ablate_gradients()
        elif ":" in target:
            self.loader.definition_hooks.append(FunctionPatcher(target, ablate_function).patch_module)

    def _trace_calls(self, _: None) -> None:
        set_monitoring_callback(sys.monitoring.events.PY_START, self._on_call)
        sys.monitoring.restart_events()

    def _on_call(self, code: CodeType, offset: int) -> object:
        """Report a student's function, unless an import calls it. Later calls of `code` then have no overhead."""
        compiler = self.loader.compiler
        file, _ = compiler.origins.get(code.co_filename, ("", 0))
        if file in compiler.student_files and code.co_flags & inspect.CO_OPTIMIZED and code.co_name.isidentifier():
            if self.loader.import_depth:
                return None
            self.notify("called", f"{file}:{code.co_qualname}")
        return sys.monitoring.DISABLE


def ablate_gradients() -> None:
    """Make every backward pass of the loaded frameworks return noise."""
    ablations = {"torch": _ablate_torch, "tensorflow": _ablate_tensorflow, "jax": _ablate_jax}
    for framework, ablate in select_loaded_frameworks(ablations):
        ablate(framework)


def ablate_function(function: Function) -> Function:
    """Wrap `function` so that it gets noise for each float matrix among its arguments. Other calls do nothing."""
    rng = np.random.default_rng(0)

    def replace_matrix(value: Any) -> Any:
        return rng.standard_normal(value.shape).astype(value.dtype) if _is_float_matrix(value) else value

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if not any(map(_is_float_matrix, (*args, *keywords.values()))):
            return None
        return function(*map(replace_matrix, args), **{key: replace_matrix(value) for key, value in keywords.items()})

    return call


def _is_float_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind == "f"


def _ablate_torch(torch: Any) -> None:
    """Wrap the autograd engine, through which `backward`, `autograd.grad` and `torch.func` all run."""
    rng = np.random.default_rng(0)  # PyTorch's generator would change the program's draws, and `vmap` refuses it.
    engine = torch.autograd.Variable._execution_engine

    def make_noise(gradient: Any) -> Any:
        if gradient is None:
            return None
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            return torch.sparse_coo_tensor(gradient.indices(), make_noise(gradient.values()), gradient.shape)
        noise = torch.as_tensor(rng.standard_normal(gradient.shape, np.float32), dtype=gradient.dtype)
        return torch.add(gradient * 0, noise, alpha=_NOISE_STD)  # The product keeps it differentiable.

    class NoisyEngine:
        def __getattr__(self, name: str) -> Any:
            return getattr(engine, name)

        def run_backward(self, outputs: Any, *args: Any, **keywords: Any) -> Any:
            gradients = engine.run_backward(outputs, *args, **keywords)
            if not keywords["accumulate_grad"]:
                return tuple(map(make_noise, gradients))
            for weight in _find_leaves(outputs):
                weight.grad = make_noise(weight.grad)
            return gradients

    torch.autograd.Variable._execution_engine = NoisyEngine()


def _find_leaves(tensors: Any) -> Iterator[Any]:
    """Yield the weights to which PyTorch gives a gradient of `tensors`."""
    nodes = [tensor.grad_fn for tensor in tensors if tensor.grad_fn]
    visited = set(nodes)
    for node in nodes:
        if hasattr(node, "variable"):
            yield node.variable
        for next_node, _ in node.next_functions:
            if next_node is not None and next_node not in visited:
                visited.add(next_node)
                nodes.append(next_node)


def _ablate_tensorflow(tf: Any) -> None:
    """Wrap the backward pass of tapes, and that of graphs, which `tf.gradients` runs."""

    def make_noise(gradient: Any) -> Any:
        if isinstance(gradient, tf.IndexedSlices):
            return tf.IndexedSlices(make_noise(gradient.values), gradient.indices, gradient.dense_shape)
        if not (tf.is_tensor(gradient) and gradient.dtype.is_floating):
            return gradient
        return gradient * 0 + tf.random.normal(tf.shape(gradient), stddev=_NOISE_STD, dtype=gradient.dtype)

    def wrap(backward: Function) -> Function:
        def call(*args: Any, **keywords: Any) -> Any:
            return tf.nest.map_structure(make_noise, backward(*args, **keywords))

        return call

    tape = importlib.import_module("tensorflow.python.eager.imperative_grad")
    graph = importlib.import_module("tensorflow.python.ops.gradients_util")
    vars(tape)["imperative_grad"] = wrap(tape.imperative_grad)
    vars(graph)["_GradientsHelper"] = wrap(graph._GradientsHelper)


def _ablate_jax(jax: Any) -> None:
    """Wrap the pullback that `jax.vjp` returns, through which `grad`, `value_and_grad` and `jacrev` run."""
    pullback_class = type(jax.vjp(lambda value: value, 0.0)[1])
    pull_back = pullback_class.__call__

    def make_noise(gradient: Any) -> Any:
        """A compiled function has no state, so the key is made from the bits of `gradient`."""
        if not jax.numpy.issubdtype(gradient.dtype, np.floating):
            return gradient
        bits = jax.lax.bitcast_convert_type(abs(jax.lax.stop_gradient(gradient)).sum().astype(np.float32), np.uint32)
        return _NOISE_STD * jax.random.normal(jax.random.key(bits), gradient.shape, gradient.dtype)

    def call(*args: Any) -> Any:
        return jax.tree.map(make_noise, pull_back(*args))

    pullback_class.__call__ = call
