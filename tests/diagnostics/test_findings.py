"""Real runs of small learners, each with one bug, and their findings."""

import shutil

import pytest
from tiny_course import COURSE, grade_submissions, run_grade

RUBRIC = """
title = "Follow the sign"
files = ["agent.py"]
watch = { outputs = "values", use = "agent:Table.use", update = "agent:Table.fit", weights = "weights" }

[scenarios.train]
run = "agent.py"
env = "sign_env:Signs-v0"
episodes = 60
seeds = 1
screen = false
evaluation = { episodes = 10, every = 30 }

[[items]]
id = "training"
points = 1
scenario = "train"
measure = "evaluation"
ladder = [[9.9, 1]]
"""
LOOP = """
import random
import gymnasium
import numpy as np
from rlgrade import evaluate

{learner}

def train():
    env = gymnasium.make("sign_env:Signs-v0")
    network, memory = build(), []
    acting = network
    for episode in range(61):
        if episode % 30 == 0:
            evaluate(env, lambda state: choose_action(acting, state))
        if episode == 60:
            break
        state, _ = env.reset()
        for _ in range(10):
            action = random.randrange(2) if random.random() < 0.3 else choose_action(acting, state)
            next_state, reward, terminated, _, _ = env.step(action)
            memory.append((state, action, reward, next_state, terminated))
            state = next_state
        if len(memory) > 20:
            batch = tuple(map(np.array, zip(*random.choices(memory, k=32))))
            update(network, batch)


if __name__ == "__main__":
    train()
"""
LEARNERS = {
    "numpy": """
class Table:
    def __init__(self):
        self.weights = np.random.normal(0, 0.01, (2, 2))
    def use(self, states):
        return states @ self.weights
    def fit(self, states, errors, learning_rate=0.1):
        self.weights += learning_rate * states.T @ errors / len(states)
build = Table
def choose_action(network, state):
    return int(network.use(state).argmax())
def update(network, batch):
    states, actions, rewards, _, _ = batch
    network.fit(states, np.eye(2)[actions] * ((rewards - 0.5)[:, None] - network.use(states)))
""",
    "torch": """
import torch
def build():
    network = torch.nn.Linear(2, 2, bias=False)
    network.optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    return network
def choose_action(network, state):
    return int(network(torch.as_tensor(state)).argmax())
def update(network, batch):
    states, actions, rewards, _, _ = map(torch.as_tensor, batch)
    loss = torch.nn.MSELoss()(network(states)[range(32), actions], rewards.float() - 0.5)
    for _ in range(20):  # Modules that have no weights must not crowd out those that have.
        torch.nn.ReLU()(states)
    network.optimizer.zero_grad()
    loss.backward()
    network.optimizer.step()
""",
    "keras": """
import keras
def build():
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False)])
    network.compile(keras.optimizers.SGD(0.1), "mse")
    return network
def choose_action(network, state):
    return int(network.predict_on_batch(state[None]).argmax())
def update(network, batch):
    states, actions, rewards, _, _ = batch
    targets = network.predict_on_batch(states)
    targets[range(32), actions] = rewards - 0.5
    network.train_on_batch(states, targets)
""",
    "graphs": """
import keras, tensorflow as tf
def build():
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False)])
    optimizer = keras.optimizers.SGD(0.1)
    @tf.function
    def step(states, actions, rewards, next_state, terminated):
        with tf.GradientTape() as tape:
            chosen = tf.gather(network(states), actions, batch_dims=1)
            loss = tf.reduce_mean((chosen - tf.cast(rewards, tf.float32) + 0.5) ** 2)
        optimizer.apply(tape.gradient(loss, network.trainable_weights), network.trainable_weights)
    return tf.function(lambda state: tf.argmax(network(state[None])[0])), step
def choose_action(network, state):
    return int(network[0](state))
def update(network, batch):
    network[1](*batch)
""",
}
LEARNERS["concrete graphs"] = LEARNERS["graphs"].replace(
    "    return tf.function(lambda state: tf.argmax(network(state[None])[0])), step",
    """
    def steps(batches):
        for index in tf.range(1):
            step(*[part[index] for part in batches])
    act = tf.function(lambda state: tf.argmax(network(state[None])[0])).get_concrete_function(tf.TensorSpec([2]))
    learn = tf.function(steps)
    optimizer.build(network.trainable_weights)
    return lambda state: act(tf.constant(state)), lambda *batch: learn([part[None] for part in batch])
""",
)
FAULTS = {
    "stale-observation": ("            state = next_state\n", ""),
    "no-updates": ("len(memory) > 20", "len(memory) > 2000"),
    "wrong-policy": ("acting = network", "acting = build()"),
    "wrong-transitions": ("(state, action, reward, next_state,", "(next_state, action, reward, state,"),
    "diverged": ("0.1", "1e12"),
}
UNREACHABLE_RUBRIC = RUBRIC.replace("9.9", "11")


def build_program(learner, fault=None):
    code = LOOP.format(learner=LEARNERS[learner])
    return {"agent.py": (code.replace(*FAULTS[fault]) if fault else code).encode()}


def write_course(directory, rubric=RUBRIC):
    assignment_directory = directory / "course/assignments/signs"
    assignment_directory.mkdir(parents=True)
    shutil.copy(COURSE.root / "assignments/signs/sign_env.py", assignment_directory)
    (assignment_directory / "assignment.toml").write_text(rubric)
    return directory / "course"


@pytest.mark.parametrize(
    ("learner", "kinds"),
    [
        ("numpy", FAULTS),
        pytest.param("torch", ["stale-observation", "wrong-policy", "wrong-transitions"], marks=pytest.mark.content),
        pytest.param("keras", ["wrong-policy"], marks=pytest.mark.content),
        pytest.param("graphs", ["wrong-policy", "wrong-transitions"], marks=pytest.mark.content),
        pytest.param("concrete graphs", ["wrong-policy", "wrong-transitions"], marks=pytest.mark.content),
    ],
)
def test_findings_name_every_bug_first_without_reference_and_skip_correct_code(tmp_path, learner, kinds):
    """No run reaches the threshold, so chance cannot hide a bug, and correct code is diagnosed too."""
    submissions = {kind: build_program(learner, kind) for kind in kinds} | {"correct": build_program(learner)}
    results = grade_submissions(tmp_path, submissions, "-j", 1, course=write_course(tmp_path, UNREACHABLE_RUBRIC))
    actual = {
        id: [finding["kind"] for finding in result["items"]["training"]["findings"]] for id, result in results.items()
    }
    assert {id: actual_kinds[:1] for id, actual_kinds in actual.items()} == {kind: [kind] for kind in kinds} | {
        "correct": []
    }
    report = (tmp_path / "out" / results["wrong-policy"]["report"]).read_text()
    assert "One network learns, and another one acts" in report


@pytest.mark.content
def test_findings_ignore_learning_rate_of_second_network(tmp_path):
    critic_code = "critic = build()\ncritic.optimizer.param_groups[0]['lr'] = 50\ndef train():"
    code = build_program("torch")["agent.py"].decode().replace("def train():", critic_code)
    code = code.replace("            update(network,", "            critic.optimizer.step(); update(network,")
    results = grade_submissions(
        tmp_path, {"critic": {"agent.py": code.encode()}}, course=write_course(tmp_path, UNREACHABLE_RUBRIC)
    )
    assert results["critic"]["items"]["training"]["findings"] == []


@pytest.mark.content
def test_validate_compares_training_mistakes_with_calibrated_reference(tmp_path):
    course = write_course(tmp_path)
    (course / "reference/signs").mkdir(parents=True)
    code = build_program("numpy")["agent.py"].decode()
    code = code.replace("    train()\n", "    # BEGIN SOLUTION: train\n    train()\n    # END SOLUTION\n")
    (course / "reference/signs/agent.py").write_text(code)
    (course / "assignments/signs/handout.md").write_text("# Signs\n")
    (course / "graders/signs").mkdir(parents=True)
    template = '[training_mistakes.{}]\nfinding = "{}"\nedits = [{{ old = "{}", new = "{}" }}]\n'
    entries = [
        ("tiny_steps", "small-steps", "learning_rate=0.1", "learning_rate=1e-7"),
        ("misnamed", "too-random", "acting = network", "acting = build()"),
        ("harmless", "too-random", "k=32", "k=33"),
    ]
    (course / "graders/signs/catalogue.toml").write_text("".join(template.format(*entry) for entry in entries))
    run_grade("build", "signs", "--course", course)
    run_grade("calibrate", "signs", "--seeds", 1, "--entry", "reference", "--course", course)
    output = " ".join(run_grade("validate", "signs", "--course", course, code=1).stdout.split())
    assert "`misnamed` leads with `wrong-policy`, where `too-random` is expected" in output
    assert "`harmless` loses no training points" in output
    assert "tiny_steps" not in output
