"""Validation and derived settings of `assignment.toml`."""

import msgspec
import pytest

from rlgrade.model.hashing import omit_defaults
from rlgrade.model.scenario import Scenario
from rlgrade.model.spec import AssignmentSpec

SCENARIO_TABLE = {"run": "play.py", "env": "CartPole-v1", "steps": 0, "evaluation": {}}
ITEM_TABLE = {"id": "play", "points": 1, "scenario": "play", "measure": "evaluation", "ladder": [[1, 1]]}


@pytest.mark.parametrize(
    ("scenario", "item", "message"),
    [
        ({"evaluation": None}, {}, "add an `evaluation` table"),
        ({"episodes": 5}, {}, "remove the budget"),
        ({"evaluation": {"every": 5}}, {}, "`every`"),
        ({"screen": {"disguise": True}}, {}, "no agent could learn a permutation"),
        ({"screen": {"untrained": 5}}, {}, "`untrained`"),
        ({"screen": {"spoil": ["rewards"]}}, {}, "`spoil` takes only"),
        ({}, {"measure": "returns"}, 'measure = "evaluation"'),
        ({}, {"at": 0}, "Remove `at`"),
    ],
)
def test_spec_refuses_training_keys_in_evaluation_only_scenario(scenario, item, message):
    table = {
        "title": "",
        "files": ["a.py"],
        "scenarios": {"play": SCENARIO_TABLE | scenario},
        "items": [ITEM_TABLE | item],
    }
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(table, AssignmentSpec)


def test_evaluation_only_scenario_is_not_permuted():
    assert not msgspec.convert(SCENARIO_TABLE | {"screen": {}}, Scenario).is_permuted
    assert msgspec.convert(SCENARIO_TABLE | {"screen": {}, "steps": 1}, Scenario).is_permuted


@pytest.mark.parametrize(
    ("required_file", "ablations"), [("config.yaml", ["gradients"]), ("model.pt", []), ("table.json", [])]
)
def test_get_ablations_keeps_default_for_required_config(required_file, ablations):
    scenario = {"run": "agent.py", "env": "CartPole-v1", "episodes": 9, "needs": [required_file], "screen": {}}
    table = {
        "title": "",
        "files": ["agent.py", "config.yaml", "model.pt"],
        "data": ["table.json"],
        "packages": {"torch": "torch"},
        "scenarios": {"train": scenario},
        "items": [{"id": "training", "points": 1, "scenario": "train", "ladder": [[1, 1]]}],
    }
    spec = msgspec.convert(table, AssignmentSpec)
    assert spec.get_ablations(spec.scenarios["train"]) == ablations


@pytest.mark.parametrize(
    ("integrity", "is_permuted"),
    [(None, False), (False, False), ({"untrained": 0.5}, True), ({"untrained": 0.5, "disguise": False}, False)],
)
def test_is_permuted_holds_for_integrity_table_unless_disabled(integrity, is_permuted):
    scenario = msgspec.convert({"run": "a.py", "env": "Any-v0", "episodes": 1, "screen": integrity}, Scenario)
    assert scenario.apply_profile("full").is_permuted == is_permuted


def test_obsolete_integrity_keys_are_accepted_and_still_hashed():
    integrity = {"episodes": 20, "above": 5.0}
    scenario = msgspec.convert(SCENARIO_TABLE | {"screen": integrity}, Scenario)
    assert omit_defaults(scenario)["screen"] == integrity
