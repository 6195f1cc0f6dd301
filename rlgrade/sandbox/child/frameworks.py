"""Preloading and seeding the libraries that students use, with one adapter for each deep-learning framework."""

import ctypes
import importlib
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlgrade.sandbox.child.workers import patch_shared_tensors

# Libraries that are slow to import, or cannot be imported under confinement, with the modules to preload, in order.
SLOW_LIBRARIES = {
    "torch": ["torch"],
    "tensorflow": ["tensorflow", "keras"],
    "keras": ["tensorflow", "keras"],
    "stable_baselines3": ["torch", "torch.optim", "stable_baselines3"],
    "jax": ["jax"],  # Its threads start with its first array, and so after the fork.
    "matplotlib": ["matplotlib.pyplot"],
    "pandas": ["pandas"],
    "mujoco": ["mujoco"],
}
_entropy = random.Random()  # Replaces the system's entropy source.
_original_seed = random.Random.seed


class FrameworkAdapter:
    """What the sandbox does for one framework. Each method receives the framework's top-level module."""

    def preload(self, framework: Any, module_name: str) -> None:
        """Finish initializing `module_name`, which was just imported. Start no thread, or a fork would hang."""

    def patch_process(self, framework: Any) -> None:
        """Patch the framework once in a student's process, before any student code runs."""

    def patch_run(self, framework: Any) -> None:
        """Patch the framework before a training run."""

    def seed(self, framework: Any, seed: int, is_first: bool) -> None:
        """Seed the framework's generators with `seed`. `is_first` is true only once in each process."""

    def is_remote_tensor(self, framework: Any, value: Any) -> bool:
        """Return whether `value` is a tensor that a notebook check uses by reference, not converted to an array."""
        return False


class TorchAdapter(FrameworkAdapter):
    def preload(self, framework: Any, module_name: str) -> None:
        if module_name == "torch.optim":  # The first optimizer imports as much again as torch itself.
            weight = framework.zeros(1, requires_grad=True)
            weight.grad = weight.detach().clone()
            framework.optim.Adam([weight]).step()
        elif sys.platform == "darwin":  # A student's Mac must behave as the grader does.
            framework.backends.mps.is_available = cache(lambda: False)  # PyTorch expects a cached function.

    def patch_process(self, framework: Any) -> None:
        patch_shared_tensors(framework)

    def patch_run(self, framework: Any) -> None:
        """Disable the profiler labels of `step` and `zero_grad`, which cost a small network 6% of its training."""

        class DisabledLabel(framework.autograd.profiler.record_function):
            def __enter__(self) -> Any:
                return self

            def __exit__(self, *exception_info: object) -> None:
                pass

        framework.autograd.profiler.record_function = DisabledLabel

    def seed(self, framework: Any, seed: int, is_first: bool) -> None:
        framework.default_generator.manual_seed(seed)

    def is_remote_tensor(self, framework: Any, value: Any) -> bool:
        return isinstance(value, framework.Tensor)


class TensorFlowAdapter(FrameworkAdapter):
    def preload(self, framework: Any, module_name: str) -> None:
        with suppress(OSError, AttributeError):
            build_tensorflow_kernel_table(framework)


class KerasAdapter(FrameworkAdapter):
    def seed(self, framework: Any, seed: int, is_first: bool) -> None:
        if is_first:  # Seeding clears TensorFlow's caches. New layers are seeded from `random` in any case.
            framework.utils.set_random_seed(seed)


FRAMEWORKS = {
    "tensorflow": TensorFlowAdapter(),
    "keras": KerasAdapter(),
    "torch": TorchAdapter(),
    "jax": FrameworkAdapter(),
}


def select_loaded_frameworks[T](table: Mapping[str, T]) -> Iterator[tuple[Any, T]]:
    """Yield the module and the entry of each framework that is a key of `table` and is imported in this process."""
    for name, entry in table.items():
        if framework := sys.modules.get(name):
            yield framework, entry


def preload_modules(module_names: list[str]) -> None:
    """Import and initialize `module_names`, before any student code runs."""
    for module_name in module_names:
        importlib.import_module(module_name)
        package = module_name.partition(".")[0]
        if package in FRAMEWORKS:
            FRAMEWORKS[package].preload(sys.modules[package], module_name)


def build_tensorflow_kernel_table(tensorflow: Any) -> None:
    """Do the costly part of the first operation of `tensorflow`, without the threads that an operation would start."""
    library = Path(tensorflow.__file__).with_name("libtensorflow_cc.so.2")
    ctypes.CDLL(str(library))._ZN10tensorflow13XlaOpRegistry26RegisterCompilationKernelsEv()


def seed_generators(seed: int) -> None:
    """Seed the global generators with `seed`, and every generator that is later created without a seed."""
    is_first = random.Random.seed is not _seed_from_entropy
    _original_seed(_entropy, seed + 1)
    random.Random.seed = _seed_from_entropy  # type: ignore[method-assign]
    random.seed = random._inst.seed
    os.urandom = random._urandom = _entropy.randbytes  # type: ignore[attr-defined]
    np.random.bit_generator.randbits = _entropy.getrandbits  # type: ignore[attr-defined]
    for framework, adapter in select_loaded_frameworks(FRAMEWORKS):
        adapter.seed(framework, seed, is_first)
    random.seed(seed)
    np.random.seed(seed)


def enable_fork_seeding() -> None:
    """Give each forked process distinct, reproducible seeds, where Python would use the system's entropy."""

    def reseed_child() -> None:
        _original_seed(_entropy, _entropy.getrandbits(128))
        random.seed()

    os.register_at_fork(after_in_child=reseed_child, after_in_parent=_entropy.random)


def _seed_from_entropy(self: random.Random, a: Any = None, version: int = 2) -> None:
    _original_seed(self, _entropy.getrandbits(128) if a is None else a, version)
