"""Three kinds of hash that users have stored: seeds, a calibration's scenario version, and content hashes.

The first release, cbd0721, produced every value here, and none may be updated. Other seeds would change training
scores at a regrade, another version would make every calibration stale, and another content hash would return manual
scores to `pending`.
"""

import json
import zipfile
from pathlib import Path

import pytest
from released.commands import (
    make_code_cell,
    make_figure_output,
    make_markdown_cell,
    make_notebook,
    make_stream_output,
    read_results,
    run_grade,
    write_files,
)

from rlgrade.course import Course
from rlgrade.referee.referee import derive_seed

# Seeds

ECHO_ENV = '''"""Episodes of one step, which pay the action, in thousands, plus the last three digits of their seed."""

import gymnasium


class Echo(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(1000)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.digits = seed % 1000
        return 0, {}

    def step(self, action):
        return 0, 1000 * action + self.digits, True, False, {}


gymnasium.register("Echo-v0", Echo, max_episode_steps=1)
'''
ECHO_AGENT = """import random

import gymnasium
import numpy as np

from rlgrade import evaluate

ACTIONS = {
    "zero": lambda: 0,
    "python": lambda: int(1000 * random.random()),
    "numpy": lambda: int(1000 * np.random.random()),
    "unseeded": lambda: int(1000 * random.Random().random()),
}


def play(action):
    env = gymnasium.make("echo_env:Echo-v0")
    for _ in range(2):
        env.reset()
        env.step(ACTIONS[action]())
        evaluate(env, lambda observation: 0)
"""
ECHO_SCENARIO = """
[scenarios.{name}]
run = "agent:play"
args = {{ action = "{name}" }}
env = "echo_env:Echo-v0"
episodes = 2
seeds = {seeds}
evaluation = {{ episodes = 2, every = 1 }}
"""
ECHO_ITEM = """
[[items]]
id = "{id}"
points = 1
ladder = [[0, 1]]
scenario = "{scenario}"
{metric}
"""
# For each item: its scenario, its metric, and the value of each run that counts.
ECHOES = {
    "last_episode": ("zero", "last = 1", [453, 434]),
    "both_episodes": ("zero", "last = 2", [713.5, 656]),
    "first_evaluation": ("zero", 'measure = "evaluation"\nat = 1', [909, 406]),
    "second_evaluation": ("zero", 'measure = "evaluation"\nat = 2', [539.5, 705.5]),
    "students_random": ("python", "last = 1", [969841]),
    "students_numpy": ("numpy", "last = 1", [498047]),
    "students_own_generator": ("unseeded", "last = 1", [735053]),
}


@pytest.fixture(scope="module")
def echo_results_path(tmp_path_factory):
    """The result of a submission whose returns spell out the seeds of its runs."""
    directory = tmp_path_factory.mktemp("echo")
    rubric = 'title = "Echo"\nfiles = ["agent.py"]\n'
    for name, seeds in {"zero": 3, "python": 1, "numpy": 1, "unseeded": 1}.items():
        rubric += ECHO_SCENARIO.format(name=name, seeds=seeds)
    for id, (scenario, metric, _) in ECHOES.items():
        rubric += ECHO_ITEM.format(id=id, scenario=scenario, metric=metric)
    public = {"assignment.toml": rubric, "echo_env.py": ECHO_ENV, "agent.py": "def play(action):\n    pass\n"}
    write_files(directory / "course/assignments/echo", public)
    write_files(
        directory, {"course/.secret": "fedcba9876543210" * 2 + "\n", "course/reference/echo/agent.py": ECHO_AGENT}
    )
    write_files(directory, {"class/student/agent.py": ECHO_AGENT})
    run_grade(directory, "class", "--course", "course", "-j", "1")
    return directory / "results/results.json"


@pytest.mark.parametrize("item", ECHOES)
def test_secret_gives_the_same_seeds(echo_results_path, item):
    runs = read_results(echo_results_path)["student"]["items"][item]["seeds"]
    assert [run_module["value"] for run_module in runs] == ECHOES[item][2]


def test_secret_has_the_same_fingerprint(echo_results_path):
    assert json.loads(echo_results_path.read_bytes())["seeds"] == "a9b679ab"


@pytest.mark.parametrize(
    ("parts", "seed"),
    [
        (("0123456789abcdef", "train", 1), "363e759d831e91a09657bee9c7b5c539"),
        (("0123456789abcdef", "evaluate", 2, 3), "067373831b5b9e7c162a33b71d57a74a"),
        (("0123456789abcdef", "student"), "2e4917f44a0d7632d19db8dbd3771610"),
        (("practice", "train", 0, 0), "b36e361d534690f8466ba7ecbb0d12c8"),
    ],
)
def test_derive_seed_keeps_all_128_bits(parts, seed):
    assert f"{derive_seed(*parts):032x}" == seed


# The version of a scenario

SCENARIOS = """title = "Versions"
files = ["agent.py"]
data = ["weights.npy"]
items = [{ id = "report", points = 1, manual = true }]

[scenarios.fewest_keys]
run = "agent.py"
env = "CartPole-v1"
episodes = 10

[scenarios.default_tables]
run = "agent.py"
env = "CartPole-v1"
steps = 10
evaluation = {}
screen = {}

[scenarios.every_key]
title = "Training"
run = "agent:train"
args = { rate = 1e-5, layers = [64, 64], name = "ε-greedy", decay = { to = 0.1, linear = true } }
argv = ["--fast"]
env = "FrozenLake-v1"
env_args = { max_episode_steps = 100, is_slippery = false }
episodes = 500
steps = 50_000
seeds = 3
time_limit = 90
memory_mb = 512
needs = ["weights.npy"]
only = "full"
screen = { episodes = 100, above = 50, observations = false, untrained = 180 }

[scenarios.every_key.evaluation]
episodes = 7
every = 100
most = 9
env_args = { max_episode_steps = 500 }
starts = [{ angle = 0.0 }, { angle = 1 }]
per_step = true
trace = "angle"

[scenarios.every_key.full]
episodes = 5000
time_limit = 7200.5
memory_mb = 8192
args = { rate = 0.5 }
env_args = { map_name = "8x8" }
evaluation = { every = 1000 }
"""
REFERENCE_SOURCE = '''RATE = 0.003  # SOLUTION: 0.1


def train(rate=RATE):
    """Learn."""
    # BEGIN SOLUTION: take a step
    step = rate * (1 - rate)
    # END SOLUTION
    # BEGIN DO NOT MODIFY
    print("step", step)
    # END DO NOT MODIFY
'''
ANSWER_CELL = make_markdown_cell("## Why?\n\n<!-- BEGIN SOLUTION -->\nTo learn.\n<!-- END SOLUTION -->")
REFERENCES = {
    "script": {"agent.py": REFERENCE_SOURCE},
    "script laid out otherwise": {
        "agent.py": "# A remark.\n\n" + REFERENCE_SOURCE.replace('"step", step', "'step',step,")
    },
    "notebook": {
        "agent.ipynb": make_notebook(
            ANSWER_CELL, make_code_cell(REFERENCE_SOURCE), make_code_cell("train()", make_stream_output("step 0.003\n"))
        )
    },
    "package and data": {
        "agent.py": REFERENCE_SOURCE,
        "parts/__init__.py": "",
        "parts/net.py": "N = 2\n",
        "weights.npy": b"\0\1",
    },
}


def compute_version(course, name, scenario, profile="quick"):
    return Course(course)[name].compute_scenario_version(scenario, profile)


def test_released_calibration_is_still_fresh(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    stored = json.loads((tmp_path / "course/graders/signs/calibration.json").read_bytes())
    assert compute_version(tmp_path / "course", "signs", "train") == stored["scenarios"]["train"]["version"]


@pytest.mark.parametrize(
    ("reference", "scenario", "profile", "expected"),
    [
        ("script", "fewest_keys", "quick", "c5f70b33ce57"),
        ("script", "fewest_keys", "full", "c5f70b33ce57"),
        ("script", "default_tables", "quick", "c92c1c60f7fc"),
        ("script", "every_key", "quick", "ce097406a2aa"),
        ("script", "every_key", "full", "59c2bafc5b78"),
        ("script laid out otherwise", "every_key", "quick", "ce097406a2aa"),
        ("notebook", "every_key", "quick", "250e19e71f38"),
        ("package and data", "every_key", "quick", "bdf29c223248"),
    ],
)
def test_scenario_has_the_same_version(tmp_path, reference, scenario, profile, expected):
    main_file = next(iter(REFERENCES[reference]))
    write_files(tmp_path, {"assignments/versions/assignment.toml": SCENARIOS.replace("agent.py", main_file)})
    write_files(tmp_path / "reference/versions", REFERENCES[reference])
    assert compute_version(tmp_path, "versions", scenario, profile) == expected


# Content hashes

QUESTIONS = """title = "Bases"
files = ["{file}"]
data = ["weights.npy"]
replaceable = ["optimizers.py"]
items = [
    {{ id = "short", points = 1, manual = true, answer = "Question 1", sentences = 2 }},
    {{ id = "long", points = 1, manual = true, answer = "Question 2" }},
    {{ id = "report", points = 1, manual = true }},
    {{ id = "training", points = 2, scenario = "train", ladder = [[1, 2]], fallback = 1 }},
]
scenarios.train = {{ run = "{file}", env = "CartPole-v1", episodes = 1 }}
"""
STUB = "def act(state):\n    raise NotImplementedError\n\n\ndef learn(state):\n    raise NotImplementedError\n"
SOLVED = "def act(state):\n    return 0  # Always left, à gauche.\n\n\ndef learn(state):\n    return state\n"
FIRST = "## Question 1\n\nWhy does the agent need to explore?\n\n"
SECOND = "## Question 2\n\nPlot the returns, and say what they show.\n\n"
PLACEHOLDER = "*Your answer here.*"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
PDF = b"%PDF-1.4\n1 0 obj\n<< /Title (Report) >>\nendobj\n%%EOF\n"
SVG = '<svg xmlns="http://www.w3.org/2000/svg"><circle r="1"/></svg>'
MAGICS = "%matplotlib inline\n!pip install numpy\n%time act(0)"
RICH_OUTPUTS = (
    make_stream_output(["episode 1\n", "10%\r100%\n", "\x1b[32mdone\x1b[0m\n"]),
    make_stream_output("A warning.\n", "stderr"),
    make_figure_output(PNG),
    make_figure_output(SVG, "image/svg+xml"),
    {"output_type": "execute_result", "metadata": {}, "execution_count": 1, "data": {"text/plain": "9.5"}},
)


def make_answered_notebook(
    *last_cells, first="To find better actions.", second="They rise, as $G_t$ should.", source=SOLVED
):
    return make_notebook(
        make_code_cell(source), make_markdown_cell(FIRST + first), make_markdown_cell(SECOND + second), *last_cells
    )


# For each assignment's one file, the submissions.
SUBMISSIONS = {
    "agent.py": {
        "script": {"agent.py": SOLVED},
        "windows_script": {"agent.py": "\ufeff" + SOLVED.replace("\n", "\r\n")},
        "declared_encoding": {"agent.py": ("# coding: latin-1\n" + SOLVED).encode("latin-1")},
        "renamed_script": {"homework/Agent (1).py": SOLVED},
        "helper_module": {"agent.py": "import helper\n" + SOLVED, "helper.py": "N = 2\n", "unused.py": "N = 3\n"},
        "helper_package": {"agent.py": "import own.net\n" + SOLVED, "own/__init__.py": "", "own/net.py": "N = 2\n"},
        "replaced_file": {"agent.py": SOLVED, "optimizers.py": "RATE = 0.5\n"},
        "data_file": {"agent.py": SOLVED, "weights.npy": b"\x93NUMPY\0\1"},
        "settings_file": {"agent.py": SOLVED, "config.json": '{"rate": 0.5}'},
        "attachments": {"agent.py": SOLVED, "report.pdf": PDF, "plots/curve.png": PNG, "notes.md": "It learns.\n"},
        "attachments_of_one_name": {"agent.py": SOLVED, "a/plot.png": PNG, "b/plot.png": PNG + b"\0", "copy.png": PNG},
        "attachment_without_code": {"report.pdf": PDF},
        "notebook_beside_script": {
            "agent.py": SOLVED,
            "report.ipynb": make_answered_notebook(make_code_cell("plot()", make_figure_output(PNG))),
        },
        "notebook_for_script": {
            "agent.ipynb": make_answered_notebook(
                make_code_cell(MAGICS), make_code_cell("learn(0)", make_figure_output(PNG))
            )
        },
    },
    "agent.ipynb": {
        "notebook": {"agent.ipynb": make_answered_notebook()},
        "magics": {"agent.ipynb": make_answered_notebook(make_code_cell(MAGICS), make_code_cell("%%time\nlearn(0)"))},
        "figures_and_output": {"agent.ipynb": make_answered_notebook(make_code_cell("learn(0)", *RICH_OUTPUTS))},
        "long_output": {
            "agent.ipynb": make_answered_notebook(make_code_cell("learn(0)", make_stream_output("episode\n" * 2000)))
        },
        "linked_figure": {"agent.ipynb": make_answered_notebook(second="They rise. ![](curve.png)"), "curve.png": PNG},
        "pasted_figure": {
            "agent.ipynb": make_answered_notebook(
                make_markdown_cell("![](data:image/png;base64,iVBORw0KGgo=) It rises.")
            )
        },
        "answer_in_a_comment": {
            "agent.ipynb": make_answered_notebook(make_code_cell("# The returns rise."), second=PLACEHOLDER)
        },
        "answers_in_a_report": {
            "agent.ipynb": make_answered_notebook(first=PLACEHOLDER, second=PLACEHOLDER),
            "report.pdf": PDF,
        },
        "headings_removed": {
            "agent.ipynb": make_notebook(
                make_code_cell(SOLVED), make_markdown_cell("Exploring makes the returns rise.")
            )
        },
        "notebook_with_helper": {
            "agent.ipynb": make_answered_notebook(source="import helper\n" + SOLVED),
            "helper.py": "N = 2\n",
        },
        "script_for_notebook": {"agent.py": SOLVED},
    },
}
SKELETONS = {
    "agent.py": STUB,
    "agent.ipynb": make_answered_notebook(first=PLACEHOLDER, second=PLACEHOLDER, source=STUB),
}
# The content hash of the code, and then those of the items `short`, `long`, `report` and `training`.
CONTENT_HASHES = {
    "script": "he7179bbbd6cb hf931c896f525 hf931c896f525 hf931c896f525 he7179bbbd6cb",
    "windows_script": "h4a7876e58edd hf931c896f525 hf931c896f525 hf931c896f525 h4a7876e58edd",
    "declared_encoding": "h3993d3497f30 hf931c896f525 hf931c896f525 hf931c896f525 h3993d3497f30",
    "renamed_script": "he7179bbbd6cb hf931c896f525 hf931c896f525 hf931c896f525 he7179bbbd6cb",
    "helper_module": "h966dab4340f5 hf931c896f525 hf931c896f525 hf931c896f525 h966dab4340f5",
    "helper_package": "h91061ac2dc66 hf931c896f525 hf931c896f525 hf931c896f525 h91061ac2dc66",
    "replaced_file": "hc6e03dcbb4c2 hf931c896f525 hf931c896f525 hf931c896f525 hc6e03dcbb4c2",
    "data_file": "h55c03895c6cf hf931c896f525 hf931c896f525 hf931c896f525 h55c03895c6cf",
    "settings_file": "he7179bbbd6cb hf931c896f525 hf931c896f525 hf931c896f525 he7179bbbd6cb",
    "attachments": "he7179bbbd6cb h7ff2a641c049 h7ff2a641c049 h7ff2a641c049 he7179bbbd6cb",
    "attachments_of_one_name": "he7179bbbd6cb h5a721d9b3190 h5a721d9b3190 h5a721d9b3190 he7179bbbd6cb",
    "attachment_without_code": "haa35f68285cb hb6cdf1642ed0 hb6cdf1642ed0 hb6cdf1642ed0 hb6cdf1642ed0",
    "notebook_beside_script": "he7179bbbd6cb h39293006a45e hcf22fb80a9c8 h0399316c3a15 he7179bbbd6cb",
    "notebook_for_script": "hedcdba291e0b h39293006a45e hcf22fb80a9c8 h0399316c3a15 hedcdba291e0b",
    "notebook": "h7200277b4297 h1f6ac85e44a9 h4742ad252ffa h4370d28d1713 h7200277b4297",
    "magics": "he151d3a63912 h1f6ac85e44a9 h4742ad252ffa h4370d28d1713 he151d3a63912",
    "figures_and_output": "h6d203b14d426 h1f6ac85e44a9 h2d77432ec292 ha4d84b641523 h6d203b14d426",
    "long_output": "h6d203b14d426 h1f6ac85e44a9 h9bf9896cf95d hc08bc52f3789 h6d203b14d426",
    "linked_figure": "h7200277b4297 h1f6ac85e44a9 h5b8489fb375e he275b8e22aff h7200277b4297",
    "pasted_figure": "h7200277b4297 h1f6ac85e44a9 h607424cddd5c ha759437ccfc9 h7200277b4297",
    "answer_in_a_comment": "h36566125c624 h1f6ac85e44a9 hb1b01e770fe1 h1f6ac85e44a9 h36566125c624",
    "answers_in_a_report": "h7200277b4297 hb6cdf1642ed0 hb6cdf1642ed0 hb6cdf1642ed0 h7200277b4297",
    "headings_removed": "h7200277b4297 h84bfd7cee7e9 he0c6c8e60062 hf8e7c29b4d94 h7200277b4297",
    "notebook_with_helper": "hf12e39a1b517 h1f6ac85e44a9 h4742ad252ffa h4370d28d1713 hf12e39a1b517",
    "script_for_notebook": "h7200277b4297 hf931c896f525 hf931c896f525 hf931c896f525 h7200277b4297",
}


@pytest.fixture(scope="module")
def results_by_id(tmp_path_factory):
    results = {}
    for file, submissions in SUBMISSIONS.items():
        directory = tmp_path_factory.mktemp("bases")
        public = {"assignment.toml": QUESTIONS.format(file=file), file: SKELETONS[file], "optimizers.py": "RATE = 1\n"}
        write_files(directory / "course/assignments/bases", public)
        for id, files in submissions.items():
            write_files(directory / "class" / id, files)
        run_grade(directory, "class", "-a", "bases", "--course", "course", "--no-train", "-j", "1")
        results |= read_results(directory / "results/results.json")
    return results


@pytest.mark.parametrize("id", [id for submissions in SUBMISSIONS.values() for id in submissions])
def test_submission_has_the_same_content_hashes(results_by_id, id):
    submission = results_by_id[id]
    assert [submission["files"], *(item["basis"] for item in submission["items"].values())] == CONTENT_HASHES[
        id
    ].split()
