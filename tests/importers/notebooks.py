"""Source notebooks as instructors write them for nbgrader and otter, and helpers that build their cells."""

import json
import textwrap


def make_cell(kind, text, **metadata):
    cell = {"cell_type": kind, "metadata": metadata, "source": textwrap.dedent(text).strip("\n")}
    return cell | {"outputs": [], "execution_count": None} if kind == "code" else cell


def make_markdown(text):
    return make_cell("markdown", text)


def make_code(text, **metadata):
    return make_cell("code", text, **metadata)


def make_raw(text):
    return make_cell("raw", text)


def make_nbgrader_cell(kind, text, id, **settings):
    defaults = {"grade": False, "solution": False, "locked": False, "task": False, "schema_version": 3}
    return make_cell(kind, text, nbgrader=defaults | settings | {"grade_id": id})


def make_answer(text):
    return make_nbgrader_cell("code", text, "answer", solution=True)


def make_locked(text):
    return make_nbgrader_cell("code", text, "given", locked=True)


def make_test(id, points, text):
    return make_nbgrader_cell("code", text, id, grade=True, locked=True, points=points)


def make_executed(text, result=None, printed=None):
    outputs = []
    if printed:
        outputs.append({"output_type": "stream", "name": "stdout", "text": printed})
    if result:
        outputs.append({"output_type": "execute_result", "data": {"text/plain": result}, "metadata": {}})
    return make_code(text) | {"outputs": outputs, "execution_count": 1}


def make_question(settings, prompt, solution, *cases):
    cells = [make_raw(f"# BEGIN QUESTION\n{settings}"), make_markdown(prompt), make_raw("# BEGIN SOLUTION"), solution]
    cells.append(make_raw("# END SOLUTION"))
    if cases:
        cells += [make_raw("# BEGIN TESTS"), *cases, make_raw("# END TESTS")]
    return [*cells, make_raw("# END QUESTION")]


def encode_notebook(cells):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).encode()


GRID = b"""
import numpy as np


class Corridor:
    def __init__(self, length):
        self.length, self.position = length, 0

    def reset(self):
        self.position = 0
        return 0

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        return self.position, -1.0, self.position == self.length


def check_distribution(p):
    assert np.isclose(np.sum(p), 1) and np.min(p) >= 0, "not a distribution"
"""

TABULAR = [
    make_markdown("# Problem set 2: tabular control"),
    make_locked("""
        %matplotlib inline
        import math
        import random
        from collections import defaultdict, deque, namedtuple
        import numpy as np
        from nose.tools import assert_equal, assert_almost_equal, assert_raises
        from grid import Corridor, check_distribution

        TOL = 1e-6
        Transition = namedtuple("Transition", "state action reward")

        def close(a, b):
            return abs(a - b) < TOL
    """),
    make_code("GAMMA = 0.9"),
    make_answer("""
        def discounted(rewards):
            '''The discounted sum of the rewards.'''
            ### BEGIN SOLUTION
            if len(rewards) == 0:
                raise ValueError("no rewards")
            return sum(GAMMA**t * r for t, r in enumerate(rewards))
            ### END SOLUTION

        def rollout(env, policy):
            ### BEGIN SOLUTION
            state, done, rewards = env.reset(), False, []
            while not done:
                state, reward, done = env.step(policy(state))
                rewards.append(reward)
            return discounted(rewards)
            ### END SOLUTION
    """),
    make_test("documented", 0.5, "assert discounted.__doc__"),
    make_test(
        "test_discounted",
        2,
        '''
        """Rewards are discounted."""
        assert_almost_equal(discounted([1, 1]), 1.9)
        assert_raises(ValueError, discounted, [])
        ### BEGIN HIDDEN TESTS
        GAMMA = 0.5
        for n in range(1, 5):
            # A geometric series.
            assert close(discounted([31337] * n), 31337 * (2 - 0.5 ** (n - 1)))
        GAMMA = 0.9
        ### END HIDDEN TESTS
        print("Success!")
        ''',
    ),
    make_test(
        "rollout",
        2,
        """
        class OneStep:
            steps, _private = 0, 1
            def reset(self):
                return "start"
            def step(self, action):
                self.steps += 1
                return "end", action, True

        seen, env = [], OneStep()
        def policy(state):
            seen.append(state)
            return 3
        assert rollout(env, policy) == 3
        assert seen == ["start"] and env.steps == 1, f"the policy saw {seen}"
        assert math.isclose(rollout(Corridor(2), lambda s: 1), -1.9)

        original = discounted
        del discounted
        try:
            rollout(Corridor(1), lambda s: 1)
        except NameError:
            pass
        else:
            raise AssertionError("rollout does not use discounted")
        finally:
            discounted = original
        """,
    ),
    make_markdown("## Agents"),
    make_answer("""
        class Agent:
            def __init__(self, k, rng=None):
                self.q, self.memory = np.zeros(k), deque(maxlen=2)
                self.rng = rng

            def probabilities(self, epsilon):
                ### BEGIN SOLUTION
                return epsilon / len(self.q) + (1 - epsilon) * np.eye(len(self.q))[self.q.argmax()]
                ### END SOLUTION

            def remember(self, *fields):
                ### BEGIN SOLUTION
                self.memory.append(Transition(*fields))
                return len(self.memory)
                ### END SOLUTION

        def explore(k, rng=np.random):
            ### BEGIN SOLUTION
            return int(rng.choice(k))
            ### END SOLUTION

        def learn(Q, t):
            ### BEGIN SOLUTION
            Q[t.state][t.action] += t.reward
            ### END SOLUTION
    """),
    make_test(
        "probabilities",
        1,
        """
        agent = Agent(4)
        assert isinstance(agent, Agent) and not hasattr(agent, "missing")
        import copy
        untouched = copy.deepcopy(agent)
        agent.q[2] = 5.0
        assert type(untouched) == Agent and not untouched.q.any()
        agent.q[1:] += 1
        np.testing.assert_allclose(agent.probabilities(0.4), [0.1, 0.1, 0.7, 0.1])
        check_distribution(agent.probabilities(0.3))
        assert agent.remember(0, 0, 0.0) == 1
        """,
    ),
    make_test(
        "memory",
        1,
        """
        assert_equal(agent.remember(1, 0, 2.5), 2)
        last = agent.memory[-1]
        assert isinstance(last, Transition) and last.reward == 2.5 and agent.q[2] == 6
        Q = defaultdict(lambda: np.zeros(2))
        learn(Q, last)
        learn(Q, last)
        assert list(Q) == [1] and Q[1][0] == 5
        """,
    ),
    make_test(
        "exploring",
        1,
        """
        ### BEGIN HIDDEN TESTS
        rng, twin = np.random.default_rng(7), np.random.default_rng(7)
        assert [explore(50, rng) for _ in range(5)] == [twin.choice(50) for _ in range(5)]
        np.random.seed(0)
        assert explore(100) == 44
        ### END HIDDEN TESTS
        """,
    ),
    make_test("one_stream", 1, "np.random.seed(0)\nk = np.random.randint(100)\nassert explore(100) == 47"),
    make_test("no_loops", 1.5, "import inspect\nassert 'for ' not in inspect.getsource(explore)"),
    make_test("wrong", 1, "assert explore(1) == 1"),
    make_markdown("## Discussion\n\nWhy explore?"),
    make_nbgrader_cell(
        "markdown", "Estimates of untried arms never improve.", "why", grade=True, solution=True, points=2
    ),
    make_nbgrader_cell(
        "markdown",
        "Plot the returns.\n\n=== BEGIN MARK SCHEME ===\nOne point for labelled axes.\n=== END MARK SCHEME ===",
        "plot",
        task=True,
        locked=True,
        points=3,
    ),
    make_code("raise SystemExit('a long sweep')", tags=["do-not-load"]),
]

NETWORKS = [
    make_markdown("# Policy gradients"),
    make_code("import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\nimport gymnasium as gym"),
    make_answer("""
        class Policy(nn.Module):
            def __init__(self, n, k):
                super().__init__()
                self.layer = nn.Linear(n, k)

            def forward(self, x):
                ### BEGIN SOLUTION
                return F.softmax(self.layer(x), dim=-1)
                ### END SOLUTION

        def loss(log_probs, returns):
            ### BEGIN SOLUTION
            return -(log_probs * returns.detach()).mean()
            ### END SOLUTION
    """),
    make_test(
        "policy",
        2,
        """
        torch.manual_seed(0)
        env = gym.make("CartPole-v1")
        net = Policy(env.observation_space.shape[0], env.action_space.n)
        assert isinstance(net, nn.Module)
        with torch.no_grad():
            out = net(torch.randn(5, 4))
        assert out.shape == torch.Size([5, 2]) and out.dtype == torch.float32 and not out.requires_grad
        assert torch.allclose(out.sum(dim=1), torch.ones(5))
        assert (out >= 0).all()
        ### BEGIN HIDDEN TESTS
        before = next(net.parameters()).clone()
        optimizer = torch.optim.SGD(net.parameters(), lr=1.0)
        (net(torch.ones(1, 4))[0, 0] ** 2).backward()
        optimizer.step()
        assert not torch.equal(before, net.layer.weight)
        assert sum(p.numel() for p in net.parameters()) == 10
        ### END HIDDEN TESTS
        """,
    ),
    make_test(
        "loss",
        3,
        """
        log_probs = torch.tensor([-1.0, -2.0], requires_grad=True)
        value = loss(log_probs, torch.tensor([1.0, 3.0]))
        assert isinstance(value, torch.Tensor) and value.dim() == 0
        assert abs(value.item() - 3.5) < 1e-6
        value.backward()
        torch.testing.assert_close(log_probs.grad, torch.tensor([-0.5, -1.5]))
        """,
    ),
]

OK_FORMAT = [
    make_raw("# ASSIGNMENT CONFIG\nname: lab3\nfiles:\n  - rewards.csv\ngenerate:\n  points: 10"),
    make_code("import otter\ngrader = otter.Notebook()"),
    make_markdown("# Lab 3: planning"),
    make_code("import numpy as np\nrewards = np.loadtxt('rewards.csv')"),
    *make_question(
        "name: q1\npoints: 2",
        "**Question 1.** Back up the values.",
        make_code("def backup(v, gamma):\n    return rewards + gamma * np.roll(v, -1) # SOLUTION"),
        make_executed("callable(backup)", "True"),
        make_executed("backup(np.ones(3), 1 / 3)", "array([1.33333333, 2.33333333, 3.33333333])"),
        make_executed("# HIDDEN\nv = backup(np.zeros(3), 0.31337)\nnp.isclose(v.sum(), 6)", "np.True_"),
    ),
    make_code("rewards = rewards * 1"),
    *make_question(
        "name: q2",
        "**Question 2.** Which states pay more than 1?",
        make_code("np.random.seed(3) # SEED\ngood = {s for s in range(3) if rewards[s] > 1} # SOLUTION"),
        make_executed('""" # BEGIN TEST CONFIG\npoints: 1\n""" # END TEST CONFIG\ngood', "{1, 2}"),
        make_executed("for s in sorted(good):\n    print(s, s > 1)", printed="1 False\n2 True\n"),
        make_executed('""" # BEGIN TEST CONFIG\npoints: 2\nhidden: true\n""" # END TEST CONFIG\ntype(good)', "set"),
    ),
    *make_question("name: q3\nmanual: true\npoints: 4", "Why does it converge?", make_markdown("It is a contraction.")),
]

EXCEPTIONS = [
    make_raw("# ASSIGNMENT CONFIG\ntests:\n  ok_format: false"),
    make_markdown("# Lab 4: temporal differences"),
    make_code("import numpy as np\nimport pytest"),
    *make_question(
        "name: td\npoints: 3",
        "## The TD error",
        make_code("""
            def td_error(r, v, v_next, gamma=0.5):
                # BEGIN SOLUTION
                if not 0 <= gamma <= 1:
                    raise ValueError("gamma")
                return r + gamma * v_next - v
                # END SOLUTION
        """),
        make_code('''
            """ # BEGIN TEST CONFIG
            points: 0.5
            failure_message: Discount the next value.
            """ # END TEST CONFIG
            def test_value(np, td_error):
                assert np.isclose(td_error(1, 0, 2), 2)

            test_value(np, td_error)  # IGNORE
        '''),
        make_code("""
            # HIDDEN
            def test_refuses(env):
                assert "td_error" in env
                with env["pytest"].raises(ValueError):
                    env["td_error"](31337, 0, 0, gamma=2)

            test_refuses(globals())  # IGNORE
        """),
    ),
    *make_question(
        "name: rate\npoints:\n  each: 1\nall_or_nothing: true",
        "## A step size",
        make_code("rate = 0.25 # SOLUTION"),
        make_code("def test_type(rate):\n    assert isinstance(rate, float)"),
        make_code("# HIDDEN\ndef test_size(rate):\n    assert rate == 0.25"),
    ),
]

STATEFUL = [
    make_markdown("# Returns"),
    make_code("import numpy as np\nP = np.zeros(2)\nP[0] = 1"),
    make_answer("def total(rewards):\n    ### BEGIN SOLUTION\n    return sum(rewards)\n    ### END SOLUTION"),
    make_test("rebound", 1, "assert total(P) == 1"),
    make_code("P = None"),
    make_test("by_call", 2, "def tally():\n    return (total([1]) == 1) + (total([2]) == 2)\ntally()"),
    make_test("by_name", 2, "n = 0\nif total([1]) == 1:\n    n += 2\nn"),
    make_test("by_choice", 2, "### BEGIN HIDDEN TESTS\n2 if total([3]) == 3 else 0\n### END HIDDEN TESTS"),
    make_test("by_mean", 1, "np.mean([total([k]) == k for k in range(3)])"),
    make_test("weak", 1, "assert total([1]) != 0"),
    make_answer(
        "def holes(grid):\n    ### BEGIN SOLUTION\n    return list(grid.flat).count('H')\n    ### END SOLUTION"
    ),
    make_test("setup", 1, "grid = np.array([['S', 'H'], ['H', 'G']])\nassert total([]) == 0"),
    make_test("text_array", 1, "assert holes(grid) == 2\nholes(grid) > 0"),
    make_answer("def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"),
    make_test("prints", 3, "print('right' if double(1) == 2 else 'wrong')"),
]

FENCED = [
    make_markdown("# Lab 5\n\n```otter\n# BEGIN QUESTION\nname: q1\npoints: 2\n```\n\nCompute `g`."),
    make_markdown("```otter\n# BEGIN SOLUTION\n```"),
    make_code("GAMMA = 0.5"),
    make_code("g = 1 + GAMMA # SOLUTION"),
    make_markdown("```otter\n# END SOLUTION\n```\n\n```otter\n# BEGIN TESTS\n```"),
    make_executed("g", "1.5"),
    make_markdown(
        "```otter\n# END TESTS\n```\n```otter\n# END QUESTION\n```\n"
        "```otter\n# BEGIN QUESTION\nname: q2\nmanual: true\npoints: 5\n```\nWhy discount?\n"
        "```otter\n# BEGIN SOLUTION\n```\nThe sum must converge.\n```otter\n# END SOLUTION\n```\n"
        "```otter\n# END QUESTION\n```"
    ),
]
SIBLING_FILES = {"grid.py": GRID, "rewards.csv": b"1\n2\n3\n", "solutions.py": b"SECRET = 31337\n"}
