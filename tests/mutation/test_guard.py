"""Mutants that run unconfined cannot write, delete or start anything."""

import json
import subprocess
import sys

import pytest
from tiny_course import COURSE, GREEDY, build_solution, grade_submissions

from rlgrade.authoring.release import release_kit
from rlgrade.files import read_tree, write_tree
from rlgrade.store.directory import OutputDirectory

PROJECT_FILES = {"notes.txt": b"keep", "results/run.txt": b"keep"}
RUN_GUARDED = """
import json, sys
from rlgrade.mutation.guard import MutantGuard

imports, statements = json.load(sys.stdin)
namespace, errors = {}, {}
MutantGuard(lambda path: path == "agent.py")
exec(compile(imports, "agent.py", "exec"), namespace)
for statement in statements:
    try:
        exec(compile(statement, "agent.py", "exec"), namespace)
    except Exception as error:
        errors[statement] = repr(error)
print(json.dumps(errors), flush=True)
sys.stderr.close()  # The libraries' exit handlers are refused too.
"""
# Each has imports, statements with an effect on the working directory, and statements with none.
PYTHON_AND_NUMPY = (
    "import collections, copy, ctypes, dataclasses, functools, gymnasium, logging, math, multiprocessing, numpy as np,"
    " os, pathlib, random, shutil, sqlite3, subprocess, sys, tempfile",
    [
        "shutil.rmtree('results')",
        "shutil.copy('notes.txt', 'copy.txt')",
        "pathlib.Path('notes.txt').unlink()",
        "pathlib.Path('notes.txt').rename('other.txt')",
        "pathlib.Path('notes.txt').write_text('lost')",
        "open('notes.txt', 'r+')",
        "os.makedirs('logs')",
        "os.mkfifo('pipe')",
        "list(map(os.mkfifo, ['pipe']))",
        "functools.partial(os.mkfifo, 'pipe')()",
        "sorted(['notes.txt'], key=os.remove)",
        "tempfile.mkstemp(dir='.')",
        "logging.FileHandler('notes.txt', 'w')",
        "sqlite3.connect('runs.db')",
        "np.save('weights', np.ones(2))",
        "np.ones(2).tofile('notes.txt')",
        "np.memmap('notes.txt', mode='w+', shape=2)",
        "ctypes.CDLL(None).unlink(b'notes.txt')",
        "os.system('echo lost > notes.txt')",
        "subprocess.run([sys.executable, '-c', 'open(\"started\", \"w\")'])",
        "multiprocessing.get_context('fork').Process(target=int).start()",
    ],
    [
        "assert open('notes.txt').read() == 'keep' and os.path.exists('results')",
        "np.random.default_rng(0).normal(size=(2, 2)).dot(np.linalg.inv(np.eye(2))).argmax()",
        "np.random.choice(2, p=[0.5, 0.5]); np.exp(math.log(random.random() + 1))",
        "class Buffer(collections.deque): pass\nbuffer = Buffer(maxlen=2); buffer.append(1); copy.deepcopy(buffer)",
        "collections.namedtuple('Step', 'state')(1); dataclasses.make_dataclass('Step', ['state'])(1)",
        "env = gymnasium.make('CartPole-v1'); env.reset(); env.step(0)",
        "print(end=''); import tqdm; list(tqdm.trange(2))",
    ],
)
TORCH = (
    "import copy, torch",
    [
        "torch.save(torch.ones(2), 'notes.txt')",
        "torch.from_file('weights', shared=True, size=2)",
        "torch.UntypedStorage.from_file('weights', True, 2)",
        "torch.ops.aten.from_file('weights', True, 2)",
    ],
    [
        "network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()); copy.deepcopy(network)",
        "optimizer = torch.optim.Adam(network.parameters()); optimizer.zero_grad()",
        "torch.nn.functional.mse_loss(network(torch.ones(3, 2)), torch.zeros(3, 2)).backward(); optimizer.step()",
        "torch.nn.utils.clip_grad_norm_(network.parameters(), 1); network.load_state_dict(network.state_dict())",
        "with torch.no_grad(): torch.distributions.Categorical(logits=network(torch.FloatTensor([1, 2]))).sample()",
        "torch.manual_seed(0); torch.ones(2).to(torch.device('cuda' if torch.cuda.is_available() else 'cpu')).numpy()",
    ],
)
TENSORFLOW = (
    "import keras, numpy as np, tensorflow as tf; tf.config.run_functions_eagerly(True)",
    [
        "tf.io.write_file('notes.txt', 'lost')",
        "tf.io.gfile.rmtree('results')",
        "tf.summary.create_file_writer('logs')",
        "tf.train.Checkpoint(step=tf.Variable(1)).save('checkpoint')",
        "list(tf.data.Dataset.range(2).cache('cache'))",
        "keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]).save_weights('model.weights.h5')",
    ],
    [
        "model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]); model.compile('adam', 'mse')",
        "with tf.GradientTape() as tape: loss = tf.reduce_mean(model(tf.random.normal([3, 2])))",
        "model.optimizer.apply(tape.gradient(loss, model.weights), model.weights); loss.numpy()",
        "model.train_on_batch(np.ones((3, 2)), np.ones(3)); model.predict(np.ones((3, 2)), verbose=0)",
        "model.fit(np.ones((3, 2)), np.ones(3), verbose=0)",
    ],
)
JAX = (
    "import jax, jax.numpy as jnp",
    ["jnp.save('weights', jnp.ones(2))", "jax.profiler.start_trace('logs')"],
    ["float(jax.jit(jax.grad(jnp.sum))(jax.random.normal(jax.random.key(0), [2]))[0])"],
)


@pytest.mark.parametrize(
    ("imports", "effects", "computations"),
    [PYTHON_AND_NUMPY, *(pytest.param(*case, marks=pytest.mark.content) for case in (TORCH, TENSORFLOW, JAX))],
    ids=["python_and_numpy", "torch", "tensorflow", "jax"],
)
def test_guard_refuses_effects_and_allows_computations(tmp_path, imports, effects, computations):
    write_tree(tmp_path, PROJECT_FILES)
    request = json.dumps([imports, effects + computations])
    output = subprocess.check_output([sys.executable, "-c", RUN_GUARDED], input=request, cwd=tmp_path, text=True)
    errors = json.loads(output)
    assert {statement: errors[statement] for statement in computations if statement in errors} == {}
    assert [statement for statement in effects if "A mutant may not" not in errors.get(statement, "")] == []
    assert read_tree(tmp_path) == PROJECT_FILES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "results"]


def build_cleaning_agent(project_directory):
    """Return a submission whose `greedy` fails and cleans a log directory, and whose `target` has a one-token fault."""
    write_tree(project_directory, PROJECT_FILES)
    greedy = f"""log_dir, project_dir = {str(project_directory / "logs")!r}, {str(project_directory)!r}
    directory = log_dir
    shutil.rmtree(directory, ignore_errors=True)
    return 7"""
    top = "import os, shutil\nos.makedirs('checkpoints', exist_ok=True)\n"
    return build_solution("reference", (GREEDY, greedy), ("max(next_values)", "min(next_values)"), top=top)


def test_kit_locates_fault_without_deleting_files(tmp_path):
    kit = tmp_path / "kit"
    release_kit(COURSE["signs"], kit)
    write_tree(kit, build_cleaning_agent(tmp_path / "project"))
    output = subprocess.run([sys.executable, "-m", "pytest", "-m", "not train"], cwd=kit, capture_output=True).stdout
    assert read_tree(tmp_path / "project") == PROJECT_FILES
    assert b"A small change makes the checks pass" in output


def test_unconfined_grading_locates_fault_without_deleting_files(tmp_path):
    grade_submissions(tmp_path, {"cleaner": build_cleaning_agent(tmp_path / "project")}, "--no-train", "--unconfined")
    assert read_tree(tmp_path / "project") == PROJECT_FILES
    with OutputDirectory(tmp_path / "out").connect() as database:
        results = database.get_grading("cleaner").get_job_results(None).check_results
    assert any(result.location and result.location.role == "faulty" for result in results)
