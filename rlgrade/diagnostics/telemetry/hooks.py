"""The child plugin, and the hooks that tell its monitor when networks are called and updated."""

import inspect
import sys
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from rlgrade.diagnostics.telemetry.monitor import TelemetryMonitor
from rlgrade.diagnostics.telemetry.tensors import is_array, to_array
from rlgrade.model.spec import TelemetryConfig
from rlgrade.sandbox.child.frameworks import select_loaded_frameworks
from rlgrade.sandbox.child.instrumentation import Function, FunctionPatcher, Observer
from rlgrade.sandbox.child.plugins import ChildPlugin, RunHooks


class TelemetryPlugin(ChildPlugin):
    """Sends the telemetry samples of a training run to the host, as `reading`."""

    def start_run(self, options: Mapping[str, Any]) -> RunHooks | None:
        """Instrument the run if `options["telemetry"]` is a serialized TelemetryConfig."""
        if options.get("telemetry") is None or not self.is_subprocess:
            return None
        monitor = TelemetryMonitor(
            self.loader.compiler.origins.__contains__,
            lambda sample: self.notify("reading", msgspec.to_builtins(sample)),
        )
        hooks = TelemetryHooks(monitor, msgspec.convert(options["telemetry"], TelemetryConfig))
        self.loader.definition_hooks.append(hooks.patch_module)
        return RunHooks(
            on_referee_reply=partial(monitor.guard.run, monitor.on_referee_reply),
            on_evaluation_action=partial(monitor.guard.run, monitor.on_evaluation_action),
            wrap_evaluation=partial(monitor.guard.wrap, observer=monitor.observe_evaluation),
            on_finish=partial(monitor.guard.run, monitor.finish),
        )


class TelemetryHooks:
    """Hooks the loaded frameworks at once, and the functions that `config` names in `patch_module`.

    Each `observe` method is an observer for `InstrumentationGuard.wrap`: it yields to the call that it observes.
    """

    def __init__(self, monitor: TelemetryMonitor, config: TelemetryConfig) -> None:
        self.monitor, self._guard, self._weights_attribute = monitor, monitor.guard, config.weights
        self.is_nested = False  # Whether a network's call is in progress. Its layers are not reported separately.
        wrappers = {config.use: self.wrap_forward, config.update: self._wrap_update, config.reward: self._wrap_reward}
        self._patchers = [FunctionPatcher(name, wrapper) for name, wrapper in wrappers.items() if name]
        self._guard.run(self._hook_frameworks)

    def patch_module(self, name: str, module: ModuleType) -> None:
        """Wrap the configured functions that `module`, which is called `name`, has defined so far."""
        for patcher in self._patchers:
            self._guard.run(patcher.patch_module, name, module)

    def wrap_forward(self, function: Function) -> Function:
        """Return `function`, which takes a network and its input, with its calls reported to the monitor."""
        monitor = self.monitor
        return self._guard.wrap(function, self.observe_forward, lambda: monitor.window and not self.is_nested)

    def observe_forward(self, /, *args: Any, **_: Any) -> Generator[None, Any]:
        """Report a call whose `args` are a network and its input, unless another network's call encloses it."""
        if self.monitor.window and not self.is_nested and len(args) >= 2:
            outputs = yield from self.hide_nested_calls()
            self.monitor.on_forward(args[0], self.get_weights, args[1], outputs)

    def hide_nested_calls(self) -> Generator[None, Any, Any]:
        """Yield to the observed call with `is_nested` set, and return its result."""
        was_nested, self.is_nested = self.is_nested, True
        try:
            return (yield)
        finally:
            self.is_nested = was_nested

    def get_weights(self, network: Any) -> list[Any]:
        """Return the weight tensors of a NumPy, PyTorch or Keras `network`."""
        if self._weights_attribute and hasattr(network, self._weights_attribute):
            weights = getattr(network, self._weights_attribute)
            return [weights] if isinstance(weights, np.ndarray) else list(weights)
        if hasattr(network, "parameters"):
            return list(network.parameters())
        return list(getattr(network, "trainable_weights", []))

    def _hook_frameworks(self) -> None:
        for framework, install in select_loaded_frameworks({"torch": self._hook_torch, "keras": self._hook_keras}):
            install(framework)

    def _hook_torch(self, torch: Any) -> None:
        torch.nn.Module.__call__ = self.wrap_forward(torch.nn.Module.__call__)
        hook = partial(self._guard.run, self._report_torch_step)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(hook)

    def _hook_keras(self, keras: Any) -> None:
        if tensorflow := sys.modules.get("tensorflow"):
            _KerasHooks(self, keras, tensorflow).install()

    def _report_torch_step(self, optimizer: Any, *_: Any) -> None:
        if self.monitor.count_update():
            self.monitor.on_update(optimizer, _list_torch_parameters, lambda: optimizer.param_groups[0], lambda: None)

    def _wrap_update(self, function: Function) -> Function:
        """Wrap a `function` that takes a network. The first matrix among its other arguments is the batch."""

        def observe(network: Any, /, *args: Any, **keywords: Any) -> Generator[None, Any]:
            yield
            if self.monitor.count_update():
                matrices = (arg for arg in (*args, *keywords.values()) if isinstance(arg, np.ndarray) and arg.ndim > 1)
                get_settings = partial(inspect.getcallargs, function, network, *args, **keywords)
                self.monitor.on_update(network, self.get_weights, get_settings, lambda: next(matrices, None))

        return self._guard.wrap(function, observe)

    def _wrap_reward(self, function: Function) -> Function:
        def observe(*_: Any, **__: Any) -> Generator[None, Any]:
            self.monitor.on_custom_reward((yield))

        return self._guard.wrap(function, observe, lambda: self.monitor.window)


@dataclass
class _TracedGraph:
    """What a `tf.function` did while it was traced. It does the same at every call, where no hook can see it."""

    models: list[Any] = field(default_factory=list)
    variables_by_optimizer: dict[Any, Any] = field(default_factory=dict)


class _KerasHooks:
    """The hooks on Keras models and optimizers, including those that a `tf.function` calls."""

    def __init__(self, hooks: TelemetryHooks, keras: Any, tf: Any) -> None:
        self._hooks, self._monitor, self._keras, self._tf = hooks, hooks.monitor, keras, tf
        self._optimizers: deque[Any] = deque(maxlen=16)
        self._graphs: WeakKeyDictionary[Any, _TracedGraph] = WeakKeyDictionary()
        self._current_graph: _TracedGraph | None = None
        self._hooked_classes: set[type] = set()

    def install(self) -> None:
        model_class, function_class = self._keras.Model, type(self._tf.function(lambda: None))
        self._hook_method(self._keras.optimizers.Optimizer, "apply", self._observe_apply)
        self._hook_method(model_class, "__call__", self._observe_model_call)
        self._hook_method(function_class, "get_concrete_function", self._observe_trace)
        self._hook_graph_calls(function_class)
        for name in ("predict", "predict_on_batch"):
            setattr(model_class, name, self._hooks.wrap_forward(getattr(model_class, name)))
        for name in ("fit", "train_on_batch"):
            setattr(model_class, name, self._monitor.guard.wrap(getattr(model_class, name), self._observe_training))
        self._monitor.count_graph_updates = self._count_iterations

    def _count_iterations(self) -> int:
        return sum(int(optimizer.iterations.numpy()) for optimizer in self._optimizers)

    def _hook_method(self, owner: type, name: str, observer: Observer) -> None:
        """Wrap a method that may run while a graph is traced, where AutoGraph must not convert the wrapper."""
        wrapper = self._monitor.guard.wrap(getattr(owner, name), observer)
        setattr(owner, name, self._tf.autograph.experimental.do_not_convert(wrapper))

    def _hook_graph_calls(self, function_class: type) -> None:
        if function_class not in self._hooked_classes:
            self._hooked_classes.add(function_class)
            self._hook_method(function_class, "__call__", self._observe_graph_call)

    def _observe_apply(self, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Generator[None, Any]:
        yield
        if optimizer not in self._optimizers:
            self._optimizers.append(optimizer)
        if self._current_graph:
            self._current_graph.variables_by_optimizer[optimizer] = trainable_variables
        elif self._is_outermost_call() and self._monitor.count_update():
            self._report_update(optimizer, trainable_variables, ())

    def _observe_training(self, model: Any, /, *args: Any, **keywords: Any) -> Generator[None, Any]:
        yield from self._hooks.hide_nested_calls()
        if self._monitor.count_update():
            self._report_update(model.optimizer, model.trainable_weights, (*args, *keywords.values())[:1])

    def _observe_model_call(self, model: Any, /, *args: Any, **_: Any) -> Generator[None, Any]:
        if self._tf.executing_eagerly():
            yield from self._hooks.observe_forward(model, *args)
            return
        if self._current_graph and not self._hooks.is_nested and model not in self._current_graph.models:
            self._current_graph.models.append(model)
        yield from self._hooks.hide_nested_calls()

    def _observe_graph_call(self, function: Any, /, *args: Any, **_: Any) -> Generator[None, Any]:
        if self._is_outermost_call():
            graph, result = yield from self._record_tracing(function)
            self._report_graph_call(graph, args, result)

    def _observe_trace(self, function: Any, /, *_: Any, **__: Any) -> Generator[None, Any]:
        """Give a concrete function the graph of the `function` that it came from."""
        if self._is_outermost_call():
            graph, concrete_function = yield from self._record_tracing(function)
            self._graphs[concrete_function] = graph
            self._hook_graph_calls(type(concrete_function))

    def _is_outermost_call(self) -> bool:
        return not self._current_graph and not self._hooks.is_nested and self._tf.executing_eagerly()

    def _record_tracing(self, function: Any) -> Generator[None, Any, tuple[_TracedGraph, Any]]:
        """Yield to a method of the `tf.function`, and return its graph and the method's result."""
        graph = self._current_graph = self._graphs.get(function) or self._graphs.setdefault(function, _TracedGraph())
        try:
            return graph, (yield)
        finally:
            self._current_graph = None

    def _report_graph_call(self, graph: _TracedGraph, args: tuple[Any, ...], result: Any) -> None:
        monitor, get_weights = self._monitor, self._hooks.get_weights
        if monitor.window and graph.variables_by_optimizer:
            for model in graph.models:
                monitor.on_batch_forward(model, get_weights)
        elif monitor.window and len(graph.models) == 1 and args:
            monitor.on_forward(graph.models[0], get_weights, args[0], result)
        for optimizer, variables in graph.variables_by_optimizer.items():
            if monitor.count_update():
                self._report_update(
                    optimizer, variables, args[0] if args and isinstance(args[0], tuple | list) else args
                )

    def _report_update(self, optimizer: Any, variables: Any, columns: Any) -> None:
        def get_settings() -> dict[str, Any]:
            rate = float(self._keras.ops.convert_to_numpy(optimizer.learning_rate))
            return {"learning_rate": rate, "batch": _get_first_batch(columns)}

        def get_inputs() -> Any:
            return _get_first_batch(columns)[0] if columns and is_array(columns[0]) else None

        self._monitor.on_update(optimizer, lambda _: variables or [], get_settings, get_inputs)


def _list_torch_parameters(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _get_first_batch(columns: Any) -> Any:
    """Return `columns`, or their first batch if a graph loops over many, which gives all the same first two axes."""
    if len(columns) < 3 or not all(is_array(column) and len(column.shape) > 1 for column in columns):
        return columns
    shapes = [tuple(column.shape) for column in columns]
    is_stacked = len({shape[:2] for shape in shapes}) == 1 and any(len(shape) > 2 for shape in shapes)
    return [to_array(column)[0] for column in columns] if is_stacked else columns
