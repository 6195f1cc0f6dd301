"""An exception gets a hint only if the hint is true."""

import pytest

from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.sandbox.child.failures import explain_error

PRELUDE = """import io, pickle, numpy as np
class Env:
    def reset(self): return np.zeros(4), {}
    def step(self, action): return 0, 0, 0, 0, {}
env = Env()
"""
RAGGED_ARRAY = "np.array([np.zeros(1), 1])"


def explain_code(directory, code):
    (directory / "work.py").write_text(PRELUDE + code)
    compiler, namespace = StatementCompiler(directory, ["work.py"], ["work.py"]), {}
    with pytest.raises(Exception) as caught:
        for statement in compiler.get_statements("work.py"):
            exec(statement.code, namespace)
    return explain_error(caught.value, compiler, {}).message


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("state = env.reset()\nnp.array(state)", "`env.reset()`"),
        ("np.array(env.reset())", "`env.reset()`"),
        ("a, b, c, d = env.step(0)", "five values"),
        ("env.seed(0)", "reset(seed=...)"),
        ("print(totl)", "exactly that spelling"),
        ("raise ValueError(\"y_true: ['*', '*', '*']\\ny_pred: *\")", "Python list"),
    ],
)
def test_explain_error_adds_hint_when_code_confirms_cause(tmp_path, code, hint):
    assert hint in explain_code(tmp_path, code).splitlines()[-1]


@pytest.mark.parametrize(
    "code",
    [
        RAGGED_ARRAY,
        f"state, _ = env.reset()\n{RAGGED_ARRAY}",
        f"state = env.reset()[0]\n{RAGGED_ARRAY}",
        f"both = env.reset()\nstate = both[0]\n{RAGGED_ARRAY}",
        "x, speed, angle, spin = np.zeros(5)",
        "np.random.default_rng().seed(0)",
        "env.placeholder",
        "Env().step(0, lr=1)",
        "pickle.load(io.BytesIO())",
    ],
)
def test_explain_error_adds_no_hint_for_same_message_from_other_cause(tmp_path, code):
    assert "\n" not in explain_code(tmp_path, code)


def test_explain_error_replaces_torch_advice_to_detach(tmp_path):
    pytest.importorskip("torch")
    message = explain_code(tmp_path, "import torch\nnp.clip(torch.ones(2, requires_grad=True), 0, 1)")
    assert "stay in torch" in message and "detach" not in message
