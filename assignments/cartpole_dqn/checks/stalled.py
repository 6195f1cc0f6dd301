"""Explains why an update changed no weights, from the order of its calls to the framework."""

from contextlib import ExitStack

from rlgrade.checks import StudentError

DEFAULT_MESSAGE = "The update left the network's weights as they were."
TORCH_CALLS = {
    "torch.autograd.backward": "gradient",
    "torch.autograd.grad": "gradient",
    "torch.optim.Optimizer.zero_grad": "clear",
    "torch.nn.Module.zero_grad": "clear",
}
TENSORFLOW_CALLS = {"tensorflow.GradientTape.gradient": "gradient", "keras.optimizers.Optimizer.apply": "step"}


def explain_unchanged_weights(student, run_update):
    """Return the failure message for `run_update`, a function that left the weights unchanged."""
    try:
        calls = _record_framework_calls(student, run_update)
    except StudentError:  # The same update has just run, so the mocks caused the error.
        return DEFAULT_MESSAGE
    if "gradient" not in calls:
        return "The update works out no gradient, so the weights stay as they were."
    if "step" not in calls:
        return "The optimiser never takes a step, so the weights stay as they were."
    later_calls = calls[calls.index("gradient") :]
    if "step" not in later_calls:
        return "The optimiser steps before the gradient is worked out, so the weights stay as they were."
    if "clear" in later_calls[: later_calls.index("step")]:
        return "The gradient is cleared before the optimiser has used it, so the weights stay as they were."
    return DEFAULT_MESSAGE


def _record_framework_calls(student, run_update):
    """Return the "gradient", "clear" and "step" calls of `run_update` in order, as recorded by mocks."""
    mock, probes = student["unittest.mock"], student["probes"]
    uses_torch = student["builtins"].isinstance(probes.get_framework(), probes.TorchAdapter)
    recorder = mock.Mock()
    with ExitStack() as cleanup:
        for path, name in (TORCH_CALLS if uses_torch else TENSORFLOW_CALLS).items():
            patch = mock.patch(path, autospec=True, side_effect=student["pkgutil"].resolve_name(path))
            recorder.attach_mock(patch.start(), name)
            cleanup.callback(patch.stop)
        if uses_torch:  # Each kind of optimiser has a `step` of its own.
            recorder.step.return_value = None
            cleanup.callback(student["torch.optim.optimizer"].register_optimizer_step_pre_hook(recorder.step).remove)
        run_update()
    return [name for name, _, _ in recorder.mock_calls]
