"""Instrumentation never fails or changes a run."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rlgrade.diagnostics.telemetry.hooks import TelemetryHooks
from rlgrade.diagnostics.telemetry.monitor import TelemetryMonitor
from rlgrade.model.spec import TelemetryConfig
from rlgrade.sandbox.child.instrumentation import InstrumentationGuard


def fail_before_call(value):
    raise AttributeError("renamed")
    yield


def fail_after_call(value):
    yield
    raise AttributeError("renamed")


def expect_other_parameters():
    yield


@pytest.mark.parametrize("observer", [fail_before_call, fail_after_call, expect_other_parameters])
def test_wrap_calls_function_once_when_observer_fails(observer):
    calls, failures = [], []
    guard = InstrumentationGuard(on_failure=lambda: failures.append(True))
    wrapper = guard.wrap(lambda value: calls.append(value) or 2 * value, observer)
    assert [wrapper(1), wrapper(value=2)] == [2, 4]
    assert (calls, failures) == ([1, 2], [True])


def test_wrap_passes_on_exception_and_closes_observer():
    events = []

    def observe(*_):
        try:
            events.append((yield))
        finally:
            events.append("closed")

    guard = InstrumentationGuard()
    with pytest.raises(StopIteration):
        guard.wrap(next, observe)(iter([]))
    assert guard.wrap(next, observe)(iter([7])) == 7
    assert events == ["closed", 7, "closed"] and not guard.has_failed


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_hooks_report_lost_telemetry_when_framework_lacks_internal(monkeypatch, framework):
    for name in ("torch", "keras"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    for name in (framework, "tensorflow"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace())
    samples = []
    TelemetryHooks(TelemetryMonitor(lambda _: False, samples.append), TelemetryConfig())
    assert [sample.has_monitor_failed for sample in samples] == [True]


def test_update_returns_result_when_weights_are_unreadable(monkeypatch):
    for name in ("torch", "keras"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    samples, module = [], SimpleNamespace(update=lambda network: "result")
    hooks = TelemetryHooks(
        TelemetryMonitor(lambda _: False, samples.append), TelemetryConfig(update="agent:update", weights="weights")
    )
    hooks.patch_module("agent", module)
    assert module.update(SimpleNamespace(weights=np.array(["text"]))) == "result"
    assert [sample.has_monitor_failed for sample in samples] == [True]
