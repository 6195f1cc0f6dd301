"""Gradient ablation, in a process of its own for each framework."""

import json
import subprocess
import sys

import numpy as np
import pytest

# Without the ablation, every entry of every result is at least 1.
TORCH = """
import torch
ablate_gradients()
weights = torch.ones(3, requires_grad=True)
def compute_loss(values):
    return (values**3).sum()
compute_loss(weights).backward()
results["backward"] = weights.grad
(gradient,) = torch.autograd.grad(compute_loss(weights), weights, create_graph=True)
results["grad"] = gradient.detach()
results["hessian_vector"] = torch.autograd.grad(gradient @ torch.ones(3), weights)[0]
results["functional_hvp"] = torch.autograd.functional.hvp(compute_loss, torch.ones(3), torch.ones(3))[1]
results["func_jacrev"] = torch.func.jacrev(compute_loss)(torch.ones(3))
results["func_vmap"] = torch.func.vmap(torch.func.grad(compute_loss))(torch.ones(2, 3))
table = torch.nn.Embedding(4, 3, sparse=True)
table(torch.tensor([1, 1])).sum().backward()
torch.optim.SparseAdam(table.parameters()).step()
results["sparse"] = table.weight.grad.to_dense()[1]
"""
TENSORFLOW = """
import tensorflow as tf
ablate_gradients()
weights = tf.Variable(tf.ones(3))
def compute_loss():
    return tf.reduce_sum(weights**3)
with tf.GradientTape() as outer:
    with tf.GradientTape() as tape:
        loss = compute_loss()
    results["tape"] = tape.gradient(loss, weights)
results["hessian_vector"] = outer.gradient(results["tape"], weights)
with tf.GradientTape(persistent=True) as tape:
    loss, compiled_loss, rows = compute_loss(), tf.function(compute_loss)(), tf.gather(weights, [1])
results["jacobian"] = tape.jacobian(loss, weights)
results["compiled"] = tape.gradient(compiled_loss, weights)
results["sparse"] = tape.gradient(rows, weights).values
results["gradients"] = tf.function(lambda: tf.gradients(compute_loss(), weights)[0])()
results["graph_hessian_vector"] = tf.function(lambda: tf.gradients(tf.gradients(compute_loss(), weights), weights)[0])()
"""
JAX = """
import jax
from jax import grad
ablate_gradients()
weights = jax.numpy.ones(3)
def compute_loss(values):
    return (values**3).sum()
results["grad"] = jax.jit(grad(compute_loss))(weights)
results["value_and_grad"] = jax.value_and_grad(compute_loss)(weights)[1]
results["vjp"] = jax.vjp(compute_loss, weights)[1](1.0)[0]
results["jacrev"] = jax.jacrev(compute_loss)(weights)
results["hessian_vector"] = grad(lambda values: grad(compute_loss)(values).sum())(weights)
results["hessian_vector_by_jvp"] = jax.jvp(grad(compute_loss), (weights,), (weights,))[1]
"""
SCRIPT = """
import json
import numpy as np
from rlgrade.integrity.child import ablate_gradients
results = {{}}
{}
print(json.dumps({{name: np.asarray(value).tolist() for name, value in results.items()}}))
"""


@pytest.mark.content
@pytest.mark.parametrize("code", [TORCH, TENSORFLOW, JAX], ids=["torch", "tensorflow", "jax"])
def test_ablate_gradients_replaces_every_gradient_with_small_noise(code):
    process = subprocess.run([sys.executable, "-c", SCRIPT.format(code)], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    sizes = {name: np.abs(values).max() for name, values in json.loads(process.stdout).items()}
    assert len(sizes) >= 6 and max(sizes.values()) < 0.01, sizes
    assert {name for name, size in sizes.items() if not size} <= {"hessian_vector_by_jvp"}
