"""Runs parts of Neural_QTrain.py for the checks, in PyTorch or TensorFlow, and returns plain numbers."""

import types
from contextlib import contextmanager, nullcontext, suppress
from functools import cache

import Neural_QTrain as student
import numpy as np
from probe_frameworks import TensorFlowAdapter, TorchAdapter
from probe_settings import find_nearest_setting


@cache
def get_framework():
    """Return TensorFlow if the script has imported anything from it or from Keras, and otherwise PyTorch."""
    origins = (
        value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
        for value in vars(student).values()
    )
    return (
        TensorFlowAdapter()
        if any(str(name).split(".")[0] in ("tensorflow", "keras") for name in origins)
        else TorchAdapter()
    )


def build_student_network():
    """Return a new network of the script's, with its weights made, in the precision that the script uses."""
    network = student.build_network()
    get_framework().forward(network, np.zeros((2, 4)))
    return network.double() if needs_double_precision() else network


@cache
def needs_double_precision():
    """Return whether the policy works only on a network that `train` has converted to double precision."""

    def can_act(network):
        try:
            student.make_policy(network)(np.zeros(4, dtype=np.float32))
        except Exception:
            return False
        return True

    if isinstance(get_framework(), TensorFlowAdapter):
        return False
    network = student.build_network()
    get_framework().forward(network, np.zeros((2, 4)))
    return not can_act(network) and can_act(network.double())


@cache
def get_student_dtype():
    try:
        return get_framework().get_dtype(build_student_network())
    except Exception:  # The network has checks of its own.
        return None


def call_with_tensors(function, *arguments):
    """Call `function` with tensors in place of lists: in single precision, or if it refuses those, in the network's."""

    def call_with_dtype(dtype):
        return function(
            *(get_framework().to_tensor(part, dtype) if isinstance(part, list) else part for part in arguments)
        )

    try:
        return call_with_dtype(None)
    except Exception:
        return call_with_dtype(get_student_dtype())


def call_function(name, *arguments):
    """Call the function `name` of the script with `arguments`, and return a tensor result as an array."""
    result = call_with_tensors(getattr(student, name), *arguments)
    return get_framework().to_array(result) if get_framework().is_tensor(result) else result


def compute_q_action_gradient(q_values, action_in):
    """Return the gradient of the summed `q_action` with respect to the Q-values, or None if there is none."""

    def compute_gradient(q_values, action_in):
        return get_framework().compute_gradient(lambda source: student.q_action(source, action_in), q_values)

    return call_with_tensors(compute_gradient, q_values, action_in)


def compute_loss_gradient(target_in, chosen_q):
    """Return the gradient of the loss with respect to the predictions, or None if there is none."""

    def compute_gradient(target_in, chosen_q):
        return get_framework().compute_gradient(lambda source: student.compute_loss(target_in, source), chosen_q)

    return call_with_tensors(compute_gradient, target_in, chosen_q)


def get_network_outputs(states, draws=0):
    """Return a new network's outputs, and then its outputs under each of `draws` sets of large random weights."""
    framework, network, generator = get_framework(), student.build_network(), np.random.default_rng(0)
    outputs = [framework.forward(network, states)]
    for _ in range(draws):
        framework.set_weights(
            network, [generator.uniform(-3, 3, weight.shape) for weight in framework.get_weights(network)]
        )
        outputs.append(framework.forward(network, states))
    return outputs


def get_effective_discount(gamma):
    """Return `gamma`, unless `compute_target` ignores that argument in favour of a discount among the settings."""
    student.GAMMA = gamma
    with suppress(Exception):  # The checks themselves report what is raised.
        targets = {
            float(np.ravel(call_function("compute_target", [0, 0], [[1, 1]] * 2, [0, 0], discount))[0])
            for discount in (0.25, 0.75)
        }
        if len(targets) == 1 and 0 < min(targets) < 1:
            return find_nearest_setting(student, min(targets)) or gamma
    return gamma


def get_epsilon_limits():
    """Return the two settings that the schedule runs between, or else INITIAL_EPSILON and FINAL_EPSILON."""
    with suppress(Exception):  # The checks themselves report what is raised.
        initial, final = (find_nearest_setting(student, float(student.epsilon_at(episode))) for episode in (0, 100_000))
        if initial and final and initial > final > 0:
            return initial, final
    return student.INITIAL_EPSILON, student.FINAL_EPSILON


def get_epsilon_schedule(episodes):
    """Return the schedule from episode 0 to `episodes`."""
    return [student.epsilon_at(episode) for episode in range(episodes + 1)]


def build_filled_buffer(capacity, transitions):
    buffer = student.ReplayBuffer(capacity)
    for transition in transitions:
        buffer.add(*transition)
    return buffer


def sample_buffer(capacity, transitions, batch_size, draws):
    """Add the transitions to a new buffer, and return its length and `draws` batches."""
    buffer = build_filled_buffer(capacity, transitions)
    return len(buffer), [[get_framework().to_array(part) for part in buffer.sample(batch_size)] for _ in range(draws)]


@contextmanager
def patch_update_dependencies(action):
    """Stub the functions that `update` calls, so that a fault in one does not fail the checks of `update`.

    The stubs are not solutions: they are valid only for a batch in which every action is `action`.
    """
    stubs = {
        "q_action": lambda q_values, action_in, *_, **__: q_values[:, action] * action_in[:, action],
        "compute_target": lambda rewards, next_q, *_, **__: rewards + next_q[:, -1] / 2,
        "compute_loss": lambda target_in, chosen_q, *_, **__: get_framework().compute_mean_cosh(target_in - chosen_q),
    }
    originals = {name: value for name, value in vars(student).items() if name in stubs}
    vars(student).update(stubs)
    try:
        yield
    finally:
        vars(student).update(originals)


def build_linear_learner(matrix, target_matrix):
    """Return a linear network, its target network and an optimiser."""
    network = get_framework().build_linear_network(matrix)
    target = network if target_matrix is None else get_framework().build_linear_network(target_matrix)
    return network, target, get_framework().build_sgd(network)


def build_student_learner(matrix, target_matrix):
    """Return the script's own network, target network and optimiser. Weights are in proportion to each matrix's."""

    def set_random_weights(network, matrix):
        generator, size = np.random.default_rng(0), 6 * np.abs(matrix).max()
        shapes = [weight.shape for weight in get_framework().get_weights(network)]
        values = [generator.uniform(-size, size, shape) / np.sqrt(max(shape, default=1)) for shape in shapes]
        get_framework().set_weights(network, values)

    network = target = build_student_network()
    set_random_weights(network, matrix)
    if target_matrix is not None:
        target = build_distinct_target(network, build_student_network)
        set_random_weights(target, target_matrix)
    return network, target, student.build_optimizer(network)


# Once `update` has run in one of these, the others are dropped, since a check compares updates with each other.
update_configurations = [(build_linear_learner, True), (build_student_learner, True), (build_student_learner, False)]


def run_update(batch, matrix, target_matrix=None, repeats=1, is_isolated=True):
    """Update a network `repeats` times, from the same weights each time.

    Without `target_matrix` the network is its own target network.
    Return the change that the last update made to the Q-values of the batch's states, and the number of network calls.

    `update` may rely on anything about the script's network, optimiser and functions. So where it raises an error with
    test doubles, it is retried with fewer of them. The error raised is the last that is not a NotImplementedError.
    """
    errors = []
    for build_learner, uses_stubs in list(update_configurations):
        try:
            learner = build_learner(matrix, target_matrix)
            with patch_update_dependencies(int(batch[1][0])) if is_isolated and uses_stubs else nullcontext():
                result = apply_updates(*learner, batch, repeats)
            update_configurations[:] = [(build_learner, uses_stubs)]
            return result
        except Exception as error:
            errors.append(error)
    real_errors = [error for error in errors if not isinstance(error, NotImplementedError)]
    raise real_errors[-1] if real_errors else errors[0]


def apply_updates(network, target, optimizer, batch, repeats):
    """Update `network` on `batch` `repeats` times. Return the change in its Q-values, and its call count."""
    framework, calls = get_framework(), []
    before = framework.forward(network, batch[0])
    start, target_start = framework.get_weights(network), framework.get_weights(target)
    for _ in range(repeats):
        framework.set_weights(network, start)
        framework.set_weights(target, target_start)
        student_batch = to_student_format(batch)
        calls.clear()
        with framework.force_plain_sgd([network, target], optimizer, lambda: calls.append(1)):
            student.update(network, target, optimizer, student_batch)
    count = len(calls)
    return framework.forward(network, batch[0]) - before, count


def to_student_format(batch):
    """Copy the batch with the containers and dtypes that the script's own buffer gives."""

    def convert_like(example, part):
        if get_framework().is_tensor(example):
            return get_framework().to_tensor(part, example.dtype)
        if isinstance(example, list | tuple):
            return type(example)(part.astype(np.array(example).dtype))
        return part.astype(example.dtype)

    try:
        transition = (batch[0][0], 0, 1.0, batch[3][0], False, False)
        sample = build_filled_buffer(4, [transition] * 4).sample(2)
        parts = [convert_like(example, part) for example, part in zip(sample, batch, strict=True)]
    except Exception:  # The buffer has checks of its own.
        return tuple(part.copy() for part in batch)
    return sample._make(parts) if hasattr(sample, "_make") else tuple(parts)


def get_target_network_weights():
    """Return the weights of a network and its target network, as pairs: when made, and after the network changes."""
    network = build_any_network()
    target = student.make_target_network(network)
    initial_weights = flatten_weights(network, target)
    shift_weights(network)
    return initial_weights, flatten_weights(network, target)


def get_synced_weights():
    """Return the weights of two different networks, as pairs: before and after `sync_target`."""
    network = build_any_network()
    target = build_distinct_target(network, build_any_network)
    before = flatten_weights(network, target)
    with get_framework().run_eagerly():
        student.sync_target(network, target)
    return before, flatten_weights(network, target)


def build_any_network():
    """Return the script's own network, which these functions may rely on, or a linear one if that fails."""
    try:
        return build_student_network()
    except Exception:  # The network has checks of its own.
        return get_framework().build_linear_network(np.random.normal(size=(4, 2)))


def build_distinct_target(network, build):
    """Return a target network with other weights than `network`: the script's own kind, or else one from `build`."""
    with suppress(Exception):  # `make_target_network` has a check of its own.
        target = student.make_target_network(network)
        get_framework().forward(target, np.zeros((2, 4)))
        weights = get_framework().get_weights(network)
        shift_weights(target)
        get_framework().set_weights(network, weights)
        if not np.array_equal(*flatten_weights(network, target)):
            return target
    return build()


def shift_weights(network):
    get_framework().set_weights(network, [weight + 1 for weight in get_framework().get_weights(network)])


def flatten_weights(*networks):
    return [np.concatenate([weight.ravel() for weight in get_framework().get_weights(network)]) for network in networks]
