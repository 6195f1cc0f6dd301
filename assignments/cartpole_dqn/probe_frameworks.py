"""Adapters that give probes.py one interface to PyTorch and TensorFlow. You need not read this file."""

from contextlib import ExitStack, contextmanager

import numpy as np

# In `update`, gradients are made too small for any clipping to change them, and the step makes up for it.
GRADIENT_SCALE = 2.0**-12
STEP_SIZE = 0.1


class TorchAdapter:
    def __init__(self):
        import torch

        self.torch = torch

    def get_dtype(self, network):
        return next(network.parameters()).dtype

    def to_tensor(self, values, dtype=None):
        return self.torch.tensor(np.asarray(values, dtype=float), dtype=dtype or self.torch.float32)

    def is_tensor(self, value):
        return self.torch.is_tensor(value)

    def to_array(self, value):
        return value.detach().cpu().double().numpy().copy() if self.is_tensor(value) else np.array(value)

    def compute_mean_cosh(self, tensor):
        return tensor.cosh().mean()

    def forward(self, network, states):
        for module in network.modules():  # Not `eval`, which calls a `train` that may have been given another meaning.
            module.training = False
        return self.to_array(network(self.to_tensor(states, self.get_dtype(network))))

    def get_weights(self, network):
        return [self.to_array(weight) for weight in network.parameters()]

    def set_weights(self, network, values):
        for weight, value in zip(network.parameters(), values, strict=True):
            weight.data.copy_(self.to_tensor(value, weight.dtype))

    def compute_gradient(self, function, source):
        result = function(source.requires_grad_())
        if not getattr(result, "requires_grad", False):
            return None
        gradient = self.torch.autograd.grad(result.sum(), source, allow_unused=True)[0]
        return None if gradient is None else self.to_array(gradient)

    def build_linear_network(self, matrix):
        layer = self.torch.nn.Linear(4, 2, bias=False, dtype=self.torch.float32)
        self.set_weights(layer, [np.transpose(matrix)])
        return layer

    def build_sgd(self, network):
        return self.torch.optim.SGD(network.parameters(), lr=STEP_SIZE)

    @contextmanager
    def run_eagerly(self):
        yield

    @contextmanager
    def force_plain_sgd(self, networks, optimizer, on_call):
        """Make any optimiser take a step of plain gradient descent, on networks without Dropout or batch statistics."""
        from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

        saved_weights = []

        def on_forward(module, _):
            module.training = False
            on_call()

        def on_step_start(active_optimizer, *_):
            saved_weights[:] = [
                (weight, weight.data.clone()) for group in active_optimizer.param_groups for weight in group["params"]
            ]

        def on_step_end(*_):
            for weight, value in saved_weights:
                if weight.grad is not None:
                    weight.data.copy_(value - STEP_SIZE / GRADIENT_SCALE * weight.grad)

        self.torch.manual_seed(0)
        with ExitStack() as hooks:
            hooks.enter_context(self.torch.nn.modules.module.register_module_forward_pre_hook(on_forward))
            hooks.enter_context(register_optimizer_step_pre_hook(on_step_start))
            hooks.enter_context(register_optimizer_step_post_hook(on_step_end))
            for weight in networks[0].parameters():
                if weight.requires_grad:
                    hooks.enter_context(weight.register_hook(lambda gradient: gradient * GRADIENT_SCALE))
            yield


class TensorFlowAdapter:
    def __init__(self):
        import keras
        import tensorflow

        self.tf, self.keras = tensorflow, keras

    def get_dtype(self, network):
        return network.weights[0].dtype if network.weights else network.dtype

    def to_tensor(self, values, dtype=None):
        return self.tf.cast(np.asarray(values, dtype=float), dtype or "float32")

    def is_tensor(self, value):
        return self.tf.is_tensor(value)

    def to_array(self, value):
        return self.tf.cast(value, "float64").numpy() if self.is_tensor(value) else np.array(value)

    def compute_mean_cosh(self, tensor):
        return self.tf.reduce_mean(self.tf.cosh(tensor))

    def forward(self, network, states):
        return self.to_array(network(self.to_tensor(states, self.get_dtype(network))))

    def _get_variables(self, network):
        """Frozen weights count, but not BatchNormalization's statistics, which cannot take every value."""
        return [weight for weight in network.weights if not weight.name.startswith("moving_")]

    def get_weights(self, network):
        return [weight.numpy().astype(float) for weight in self._get_variables(network)]

    def set_weights(self, network, values):
        for weight, value in zip(self._get_variables(network), values, strict=True):
            weight.assign(self.to_tensor(value, weight.dtype))

    def compute_gradient(self, function, source):
        with self.tf.GradientTape() as tape:
            tape.watch(source)
            result = function(source)
        return tape.gradient(result, source) if self.is_tensor(result) else None

    def build_linear_network(self, matrix):
        tf = self.tf

        class Linear(self.keras.Model):
            def call(self, states, training=False):
                self.on_call()
                kernel = tf.convert_to_tensor(self.kernel)
                scaled = tf.stop_gradient(kernel) + GRADIENT_SCALE * (kernel - tf.stop_gradient(kernel))
                return tf.matmul(tf.cast(states, "float32"), scaled)

        network = Linear(dtype="float32")
        network.on_call = lambda: None
        network.kernel = network.add_weight(shape=(4, 2), initializer="zeros")
        network.build((None, 4))
        self.set_weights(network, [matrix])
        return network

    def build_sgd(self, network):
        return self.keras.optimizers.SGD(STEP_SIZE)

    @contextmanager
    def run_eagerly(self):
        """Switch `tf.function` off: tracing is slow, and a traced function takes only one optimiser."""
        was_eager = self.tf.config.functions_run_eagerly()
        self.tf.config.run_functions_eagerly(True)
        try:
            yield
        finally:
            self.tf.config.run_functions_eagerly(was_eager)

    @contextmanager
    def force_plain_sgd(self, networks, optimizer, on_call):
        """Make the optimiser take a step of plain gradient descent. Only linear networks are instrumented."""
        linear_networks = [network for network in networks if hasattr(network, "on_call")]
        for network in linear_networks:
            network.on_call = on_call
        step_size = STEP_SIZE / GRADIENT_SCALE if linear_networks else STEP_SIZE
        if isinstance(optimizer, self.keras.optimizers.Optimizer):
            optimizer.update_step = lambda gradient, weight, _: weight.assign_sub(step_size * gradient)
        with self.run_eagerly():
            yield
