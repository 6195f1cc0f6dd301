"""Three ways to lower an error. Each call takes one step and changes the vector `weights` in place.

`error_f(w)` and `gradient_f(w)` give the error and its gradient at any weights `w`.
`memory` is a dict, empty at first, in which an optimiser keeps what it needs between steps.
"""

from collections.abc import Callable

import numpy as np

Error = Callable[[np.ndarray], float]
Gradient = Callable[[np.ndarray], np.ndarray]


def sgd(
    weights: np.ndarray, error_f: Error, gradient_f: Gradient, memory: dict, learning_rate: float, momentum: float = 0.9
) -> None:
    """Gradient descent with momentum."""
    memory["velocity"] = momentum * memory.get("velocity", 0.0) - learning_rate * gradient_f(weights)
    weights += memory["velocity"]


def adamw(
    weights: np.ndarray, error_f: Error, gradient_f: Gradient, memory: dict, learning_rate: float, momentum: float = 0.9
) -> None:
    """Adam with decoupled weight decay: each weight's step is scaled by the usual size of its gradient."""
    smoothing, weight_decay = 0.999, 1e-4
    gradient = gradient_f(weights)
    steps = memory["steps"] = memory.get("steps", 0) + 1
    mean = memory["mean"] = momentum * memory.get("mean", 0.0) + (1 - momentum) * gradient
    square = memory["square"] = smoothing * memory.get("square", 0.0) + (1 - smoothing) * gradient**2
    size = np.sqrt(square / (1 - smoothing**steps)) + 1e-8
    weights *= 1 - learning_rate * weight_decay
    weights -= learning_rate / (1 - momentum**steps) * mean / size


def scg(
    weights: np.ndarray,
    error_f: Error,
    gradient_f: Gradient,
    memory: dict,
    learning_rate: float = 0,
    momentum: float = 0,
) -> None:
    """Møller's scaled conjugate gradient. It finds its own step size, so it ignores `learning_rate` and `momentum`.

    The error function must stay the same for as long as `memory` is kept.
    """
    if not memory:
        first = gradient_f(weights)
        memory.update(error=error_f(weights), gradient=first, direction=-first, damping=1e-3)
    gradient, direction, damping = memory["gradient"], memory["direction"], memory["damping"]
    if direction @ gradient >= 0:
        direction = -gradient
    slope, length_squared = direction @ gradient, direction @ direction
    if length_squared < 1e-24:
        return

    # Fit a parabola along the direction, damped until it opens upwards, and try its lowest point.
    nudge = 1e-5 / np.sqrt(length_squared)
    curvature = direction @ (gradient_f(weights + nudge * direction) - gradient) / nudge
    damping = max(damping, -2 * curvature / length_squared)
    step = -slope / (curvature + damping * length_squared)
    error = error_f(weights + step * direction)

    # Trust the next parabola more if this one foretold the fall in error, and less if it did not.
    agreement = 2 * (error - memory["error"]) / (step * slope)
    if agreement > 0.75:
        damping /= 2
    elif not agreement >= 0.25:
        damping *= 4
    memory["damping"] = min(max(damping, 1e-15), 1e15)
    if agreement >= 0:
        weights += step * direction
        new = gradient_f(weights)
        memory.update(error=error, gradient=new, direction=-new + new @ (gradient - new) / slope * direction)
