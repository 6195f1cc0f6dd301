"""Saves your best network, and opens it again without running anything that the file asks for."""

import copy
import importlib
import pickle
from pathlib import Path
from typing import Any

import neuralnetworksA4
import rl_framework as rl

NAME = "best_qnet.pkl"
MAX_BYTES = 10_000_000
NETWORK_MODULES = {"neuralnetworksA4", "optimizers"}
ARRAY_GLOBALS = {("numpy", "ndarray"), ("numpy", "dtype")} | {
    (f"numpy.{core}.{module}", name)
    for core in ("core", "_core")
    for module, name in [("multiarray", "_reconstruct"), ("multiarray", "scalar"), ("numeric", "_frombuffer")]
}


class BadPickle(Exception):
    """The file cannot be used as a network."""


class NetworkUnpickler(pickle.Unpickler):
    """A pickle runs code by naming a function. This reader knows only arrays and the network's own classes."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in ARRAY_GLOBALS:
            return super().find_class(module, name)
        if module in NETWORK_MODULES:
            attribute = vars(importlib.import_module(module)).get(name)
            if isinstance(attribute, type) and attribute.__module__ == module:
                return attribute
        raise BadPickle(
            f"{NAME} was refused, because it asks for {f'{module}.{name}'[:80]!r}. It may hold only a NeuralNetwork "
            "made of arrays and plain values. Write it with qnet_file.save."
        )


def save(agent: rl.Agent, action_repeat: int = 3, path: str | Path = NAME) -> None:
    """Write the agent's `Qnet`, with the two settings that are needed to play it."""
    Qnet = copy.copy(agent.Qnet)
    Qnet.max_or_min, Qnet.action_repeat = agent.max_or_min, action_repeat
    Path(path).write_bytes(pickle.dumps(Qnet, protocol=4))


def load(path: str | Path = NAME) -> neuralnetworksA4.NeuralNetwork:
    """Return the saved network, or raise BadPickle with the reason."""
    if not Path(path).is_file():
        raise BadPickle(f"There is no {path}. Write it with qnet_file.save.")
    if Path(path).stat().st_size > MAX_BYTES:
        raise BadPickle(f"{NAME} is over {MAX_BYTES // 10**6} MB. Save the network alone, with qnet_file.save.")
    try:
        with open(path, "rb") as file:
            Qnet = NetworkUnpickler(file).load()
    except BadPickle:
        raise
    except Exception as error:  # Damaged bytes can raise nearly any kind.
        raise BadPickle(f"{NAME} is damaged, or is no pickle ({error!r:.100}). Write it with qnet_file.save.") from None
    if not isinstance(Qnet, neuralnetworksA4.NeuralNetwork):
        raise BadPickle(f"{NAME} holds a {type(Qnet).__name__}, not a NeuralNetwork. Write it with qnet_file.save.")
    return Qnet
