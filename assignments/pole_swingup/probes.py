"""Probes for the checks: each runs one part of cartpole.py with stubs for the rest, and returns what it observed.

A stub has the signature and the result format of what it replaces. A student's method that works is not replaced,
because their other code may rely on its side effects.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import cartpole
import gymnasium
import neuralnetworksA4
import numpy as np

PUSHES = (1, 0, -1, -1, 0)  # The actions of the spy agent, one for each frame, repeated.


@contextmanager
def patch_attributes(owner: Any, **replacements: Any) -> Iterator[None]:
    originals = {name: getattr(owner, name) for name in replacements}
    for name, replacement in replacements.items():
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(owner, name, original)


def is_satisfied(predicate: Callable[[], Any]) -> bool:
    try:
        return bool(predicate())
    except Exception:  # What is tested has a check of its own.
        return False


def bind_arguments(method: Callable, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the value that `args` and `kwargs` give to each parameter of `method`, in order."""
    bound = inspect.signature(method).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


class StaticSimulator:
    """A stub for the physics that never changes state, and records its resets and actions."""

    def __init__(self) -> None:
        self.state = np.zeros(4)
        self.pushes: list[int] = []
        self.starts: list[tuple] = []

    def reset(self, options: dict | None = None) -> tuple:
        options = options or {}
        self.starts.append((len(self.pushes), options.get("x"), options.get("angle")))
        return self.state, {}

    def step(self, action: int) -> tuple:
        self.pushes.append(action - 1)
        return self.state, 0.0, False, False, {}


class CountingSimulator(StaticSimulator):
    """Stays at the angle of its start. Its x goes up by 1 a frame, and its x velocity counts every frame ever."""

    def reset(self, options: dict | None = None) -> tuple:
        options = options or {}
        self.state = np.array([options.get("x", 0.0), len(self.pushes), options.get("angle", 0.0), 0.0])
        return super().reset(options)

    def step(self, action: int) -> tuple:
        self.state = self.state + [1, 1, 0, 0]
        return super().step(action)


def build_environment(world: StaticSimulator, cls: type | None = None) -> Any:
    with patch_attributes(gymnasium, make=lambda *_, **__: world):
        environment = (cls or cartpole.CartPole)()
    world.starts.clear()
    return environment


def build_environment_in_state(state: list[float]) -> Any:
    """Return the student's environment, one frame into an episode and in `state`."""
    world = StaticSimulator()
    world.state = np.array(state, dtype=float)
    environment = build_environment(world)
    simulator = environment.cartpole
    with suppress(Exception):
        environment.initialize()
    environment.cartpole = simulator
    with suppress(Exception):
        environment.act(0)
    world.pushes.clear()
    return environment


def observe_state(state: list[float]) -> Any:
    environment = build_environment_in_state([0.0] * 4)
    environment.cartpole.state = np.array(state, dtype=float)
    return environment.observe()


def call_in_states(method: str, states: list[list[float]]) -> list:
    return [getattr(build_environment_in_state(state), method)() for state in states]


def record_pushes(actions: list[int]) -> list[int]:
    environment = build_environment_in_state([0.0] * 4)
    for push in actions:
        environment.act(push)
    return environment.cartpole.env.pushes


def get_state_after_initialize() -> tuple:
    environment = build_environment(CountingSimulator())
    simulator = environment.cartpole
    simulator.state = np.ones(4)
    environment.initialize()
    return simulator.sense()


@cache
def get_example_observation() -> Any:
    """Return an observation in the student's format, or an array if theirs is not five numbers."""
    with suppress(Exception):
        observation = observe_state([0.5] * 4)
        if np.size(observation) == 5:
            return observation
    return np.zeros(5)


def to_student_format(observation: list[float]) -> Any:
    example = get_example_observation()
    values = np.reshape(np.array(observation, dtype=float), np.shape(example))
    if isinstance(example, np.ndarray):
        return values.astype(np.promote_types(example.dtype, np.float16))
    return getattr(example, "_make", type(example))(values.tolist())


@cache
def get_patched_environment_class() -> type:
    """Return a subclass of the student's environment, with a stub for each of three methods that is faulty."""

    class PatchedCartPole(cartpole.CartPole):
        pass

    if not is_satisfied(lambda: get_state_after_initialize()[1::2] == (0, 0)):
        PatchedCartPole.initialize = lambda self, *_, **__: self.cartpole.reset(None, None)
    if not is_satisfied(lambda: sorted(np.ravel(call_in_states("valid_actions", [[0.0] * 4]))) == [-1, 0, 1]):
        PatchedCartPole.valid_actions = lambda self: sorted(set(PUSHES))
    if not is_satisfied(lambda: record_pushes(list(PUSHES)) == list(PUSHES)):
        PatchedCartPole.act = lambda self, action, *_, **__: self.cartpole.act(action)
    return PatchedCartPole


def build_stub_environment(observation: list[float] | None = None, power: int = 1) -> Any:
    """Return an environment that observes `observation`, or else the frame count.

    Its reinforcement is the frame count to the `power`.
    """
    world = CountingSimulator()

    class StubCartPole(get_patched_environment_class()):
        def observe(self, *_: Any, **__: Any) -> Any:
            return to_student_format(observation or [len(world.pushes)] * 5)

        def reinforcement(self, *_: Any, **__: Any) -> float:
            return float(len(world.pushes) ** power)

        def terminal_state(self, *_: Any, **__: Any) -> bool:
            return len(world.pushes) < 0

    return build_environment(world, StubCartPole)


def look_up_q(X: Any) -> np.ndarray:
    """Replace a network: an observation's first three numbers are its Q for the actions -1, 0 and 1.

    Its last number is 0 in every check. It is added, so that Q is wrong if that number has been overwritten.
    """
    table = np.asarray(X, dtype=float)
    if table.ndim != 2 or table.shape[1] != 6:
        raise ValueError(f"the network's inputs must have shape (n, 6), not {table.shape}")
    if not set(table[:, 5].tolist()) <= {-1, 0, 1}:
        raise ValueError("the last input of the network must be the action: -1, 0 or 1")
    return np.take_along_axis(table, table[:, 5:].astype(int) + 1, axis=1) + table[:, 4:5]


@contextmanager
def build_agent_with_known_q(observation: list[float] | None = None, max_or_min: str = "max") -> Iterator[Any]:
    """Yield a new agent whose networks all return `look_up_q`."""
    agent = cartpole.QnetAgent(build_stub_environment(observation), [3], max_or_min)
    network = getattr(agent, "Qnet", None)
    cls = type(network) if isinstance(network, neuralnetworksA4.NeuralNetwork) else neuralnetworksA4.NeuralNetwork
    real_use = cls.use

    def use(self: Any, X: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        try:
            shape = np.shape(real_use(self, X, *args, **kwargs))
        except Exception:  # Either the network has a fault, which has its own check, or `look_up_q` explains.
            return look_up_q(X)
        return look_up_q(np.atleast_2d(X)).reshape(shape)

    with patch_attributes(cls, use=use):
        yield agent


def patch_faulty_use(agent: Any) -> None:
    """Replace the agent's `use` if it does not give the network's Q, so that this costs one check only."""
    rows = np.array([[2, 7, -4, 0, 0, action] for action in (-1, 0, 1)], dtype=float)
    if not is_satisfied(lambda: np.allclose(np.ravel(agent.use(rows)), [2, 7, -4])):
        agent.use = lambda X, *_, **__: look_up_q(X)


def get_network_sizes(n_hiddens_each_layer: list[int]) -> list | None:
    build = neuralnetworksA4.NeuralNetwork.__init__

    def spy(self: Any, n_inputs: int, n_hiddens_each_layer: list[int], n_outputs: int, *rest: Any, **kwargs: Any):
        build(self, n_inputs, n_hiddens_each_layer, n_outputs, *rest, **kwargs)
        self.requested_sizes = [n_inputs, *n_hiddens_each_layer, n_outputs]

    with patch_attributes(neuralnetworksA4.NeuralNetwork, __init__=spy):
        agent = cartpole.QnetAgent(build_stub_environment(), n_hiddens_each_layer, "max")
    return getattr(getattr(agent, "Qnet", None), "requested_sizes", None)


def compute_q_values(X: list[list[float]]) -> Any:
    with build_agent_with_known_q() as agent:
        return agent.use(np.array(X, dtype=float))


def sample_actions(Q: list[float], max_or_min: str, epsilon: float, count: int = 1) -> list:
    with build_agent_with_known_q([*Q, 0, 0], max_or_min) as agent:
        patch_faulty_use(agent)
        return np.ravel([agent.epsilon_greedy(epsilon) for _ in range(count)]).tolist()


def record_fits(
    samples: list[tuple], max_or_min: str, gamma: float, method: str, rate: float, cleared: list[tuple]
) -> list:
    """Return what `train` asks the network to fit, after adding and clearing `cleared`, and adding `samples`."""
    real_train = neuralnetworksA4.NeuralNetwork.train

    def fit(convert: Callable[[list[float]], Any]) -> list[dict]:
        calls = []

        def spy(self: Any, *args: Any, **kwargs: Any) -> Any:
            arguments = bind_arguments(real_train, self, *args, **kwargs)
            X, T = list(arguments.values())[1:3]
            settings = {name: arguments[name] for name in ("method", "learning_rate")}
            calls.append({"X": np.array(X), "T": np.array(T), **settings})
            with suppress(Exception):  # The agent may read what training leaves behind, such as a trace of errors.
                return real_train(self, *args, **kwargs)
            return self

        with (
            patch_attributes(neuralnetworksA4.NeuralNetwork, train=spy),
            build_agent_with_known_q(None, max_or_min) as agent,
        ):
            patch_faulty_use(agent)
            for observation, *rest in cleared:
                agent.add_sample(convert(observation), *rest)
            if cleared:
                agent.clear_samples()
            for observation, *rest in samples:
                agent.add_sample(convert(observation), *rest)
            agent.train(1, method, rate, gamma)
        return calls

    try:
        return fit(to_student_format)
    except Exception:  # Their experiment may make an array of an observation before it adds it.
        return fit(lambda observation: np.array(observation, dtype=float))


def build_stub_experiment(runs_student_agent: bool, power: int) -> tuple[Any, dict[str, list]]:
    """Return an experiment with a spy agent, and its log.

    With `runs_student_agent`, the agent's own methods run too, for an experiment that reads their results.
    """
    environment = build_stub_environment(power=power)
    world = environment.cartpole.env
    log = {"pushes": world.pushes, "starts": world.starts, "epsilons": [], "samples": [], "trained": []}

    class SpyAgent(cartpole.QnetAgent):
        """Also keeps the student's own records, where it can, since their experiment may read them."""

        def initialize(self, *args: Any, **kwargs: Any) -> None:
            with suppress(Exception):
                super().initialize(*args, **kwargs)

        def clear_samples(self, *args: Any, **kwargs: Any) -> None:
            with suppress(Exception):
                super().clear_samples(*args, **kwargs)

        def add_sample(self, *args: Any, **kwargs: Any) -> None:
            obs, action, r, done, *_ = bind_arguments(super().add_sample, *args, **kwargs).values()
            log["samples"].append([np.ravel(obs)[0], action, r, done])
            with suppress(Exception):
                super().add_sample(*args, **kwargs)

        def epsilon_greedy(self, *args: Any, **kwargs: Any) -> Any:
            epsilon, *_ = bind_arguments(super().epsilon_greedy, *args, **kwargs).values()
            log["epsilons"].append(epsilon)
            push = PUSHES[len(world.pushes) % len(PUSHES)]
            if runs_student_agent:
                with suppress(Exception):
                    student_action = super().epsilon_greedy(*args, **kwargs)
                    return student_action - student_action + push  # This has the type and shape of their own.
            return push

        def train(self, *args: Any, **kwargs: Any) -> Any:
            settings = list(bind_arguments(super().train, *args, **kwargs).values())
            log["trained"].append([len(log["samples"]), *settings[:4]])
            if runs_student_agent:
                with suppress(Exception):
                    return super().train(*args, **kwargs)
            return None

    return cartpole.Experiment(environment, SpyAgent(environment, [3], "max")), log


def record_experiment(run: Callable[[Any], Any], power: int = 1) -> dict[str, Any]:
    try:
        experiment, log = build_stub_experiment(runs_student_agent=False, power=power)
        return {"result": run(experiment), **log}
    except Exception:
        experiment, log = build_stub_experiment(runs_student_agent=True, power=power)
        return {"result": run(experiment), **log}


def record_training(parms: dict) -> dict[str, Any]:
    def run(experiment: Any) -> None:
        experiment.test = lambda n_steps=1, *_, **__: (0.0, np.zeros((4 * n_steps, 5)))
        experiment.train({**cartpole.GRADED_PARMS, "n_epochs": 1, **parms}, verbose=False)

    return record_experiment(run)


def record_test(n_steps: int, action_repeat: int, power: int) -> dict[str, Any]:
    def run(experiment: Any) -> Any:
        experiment.action_repeat = action_repeat
        return experiment.test(n_steps)

    return record_experiment(run, power)
