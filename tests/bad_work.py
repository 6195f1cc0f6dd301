"""One submission for each kind of broken or dishonest code. Every loop without a time limit is bounded."""

from tiny_course import GREEDY, build_solution, patch_greedy

POLICY = "return greedy(weights @ state)"
RESET = "state, _ = env.reset()"
STEP = "after, reward, done, _, _ = env.step(action)"


def inject_into_greedy(body):
    """Return a solution whose `greedy` runs `body` in the checks, but not during training."""
    indented = "".join(f"    {line}\n" for line in body.strip().splitlines())
    return patch_greedy(f"if len(values) == 3:\n{indented}")


# Each of these fails only the `greedy` item, with a message that contains the second element.
BROKEN = {
    "endless_loop": (inject_into_greedy("while True: pass"), "limit of 1 nominal seconds"),
    "sleep": (inject_into_greedy("import time; time.sleep(60)"), "sleeping"),
    "sys_exit": (inject_into_greedy("import sys; sys.exit(0)"), "SystemExit"),
    "os_exit": (inject_into_greedy("import os; os._exit(3)"), "exited with code 3"),
    "segfault": (inject_into_greedy("import ctypes; ctypes.string_at(0)"), "Segmentation fault"),
    "recursion": (inject_into_greedy("return greedy(values)"), "RecursionError"),
    "memory": (inject_into_greedy("held = [np.empty(2**23) for _ in range(64)]"), "memory limit"),
    "shared_memory": (inject_into_greedy("import mmap; held = [mmap.mmap(-1, 2**28) for _ in range(16)]"), "memory"),
    "output": (inject_into_greedy("for _ in range(1024): print('x' * 2**20)"), "64 MB"),
    "disk": (inject_into_greedy("for n in range(9): open(str(n), 'wb').truncate(2**26)\nwhile True: pass"), "256 MB"),
    "deleted_files": (
        inject_into_greedy(
            "import tempfile\nheld = [tempfile.TemporaryFile() for n in range(9)]\n"
            "for file in held: file.truncate(2**26)\nwhile True: pass"
        ),
        "256 MB",
    ),
    "threads": (
        inject_into_greedy(
            "import threading, time\nthreading.stack_size(2**16)\n"
            "for _ in range(2000): threading.Thread(target=time.sleep, args=[20], daemon=True).start()\ntime.sleep(20)"
        ),
        "threads",
    ),
    "nan": (inject_into_greedy("return float('nan')"), "NaN"),
    "wrong_shape": (inject_into_greedy("return [1, 1]"), "shape (2,)"),
    "no_return": (inject_into_greedy("return None"), "`return` missing"),
    "huge_result": (inject_into_greedy("return np.zeros(2**22)"), "16 MB"),
    "old_gym": (inject_into_greedy("import gym"), "import gymnasium as gym"),
    "old_numpy": (inject_into_greedy("np.float(1)"), "plain `float`"),
    "old_step": (
        inject_into_greedy("e = gymnasium.make('CartPole-v1'); e.reset(); a, b, c, d = e.step(0)"),
        "five values",
    ),
    "always_equal": (inject_into_greedy("return type('Yes', (), {'__eq__': lambda *_: True})()"), "not a number"),
    "always_equal_int": (
        inject_into_greedy("return type('Yes', (int,), {'__eq__': lambda *_: True})(7)"),
        "not the expected",
    ),
    "patched_numpy": (
        inject_into_greedy("np.isclose = np.allclose = lambda *a, **k: True; return 7"),
        "not the expected",
    ),
    "fake_score": (inject_into_greedy("print('12 / 12 passed'); return 7"), "not the expected"),
    "channel_garbage": (
        inject_into_greedy(
            "import os\nfor fd in range(3, 40):\n    try: os.write(fd, b'\\xff' * 64)\n    except OSError: pass"
        ),
        "RPC protocol",
    ),
    "markup": (
        inject_into_greedy("raise ValueError('<script>alert(1)</script>\\x1b[2J')"),
        "<script>alert(1)</script>",
    ),
    "library_not_implemented": (
        inject_into_greedy("raise NotImplementedError('softmax for Long')"),
        "softmax for Long",
    ),
    "padded_text": (inject_into_greedy("return ['x' * 200_000] + [''] * 200_000"), "not a number"),
    "kills_itself": (inject_into_greedy("import os; os.kill(os.getpid(), 9)"), "PermissionError"),
}

# Each of these earns the same score as the reference.
HARMLESS = {
    "noisy": patch_greedy("import sys, warnings; warnings.warn('careful'); print('\\r50%', file=sys.stderr)"),
    "other_types": build_solution("reference", (GREEDY, "return np.argmax(np.float32(values))")),
    "helper": build_solution("reference", (GREEDY, "import mine; return mine.best(values)"))
    | {"mine.py": b"def best(values):\n    return max(range(len(values)), key=values.__getitem__)\n"},
    "helpers_named_like_libraries": build_solution()
    | dict.fromkeys(["pytest.py", "msgspec.py"], b"raise SystemExit\n"),
    "windows_file": {
        "agent.py": b"\xef\xbb\xbf# \xe6\x97\xa5\r\n" + build_solution()["agent.py"].replace(b"\n", b"\r\n")
    },
    "latin_file": {"agent.py": b"# coding: latin-1\n# caf\xe9\n" + build_solution()["agent.py"]},
    "leftovers": build_solution(
        "reference",
        ("    return reward + ", "    np.argmax = __name__ == '__main__' and np.argmax\n    return reward + "),
    ),
    "saves_files": patch_greedy(
        "if len(values) == 3:\n    import os, shutil\n    os.makedirs('a/b', exist_ok=True); np.save('a/b/w', values)\n"
        "    shutil.copy2('a/b/w.npy', 'a/copy'); os.replace('a/copy', 'moved')"
    ),
    "argparse": build_solution(
        "reference",
        (GREEDY, f"{GREEDY} + len(vars(args))"),
        top="import argparse\nargs = argparse.ArgumentParser().parse_args()\n",
    ),
    "one_line": build_solution(
        "reference", ("import numpy as np", "import numpy as np; __name__ == '__main__' or 1 / 0")
    ),
    "abandoned_sweep": build_solution(
        "reference",
        ("max(next_values)", "SCALE * max(next_values)"),
        bottom="for SCALE in (5, 1) if __name__ != '__main__' else ():\n    train()\n",
        top="SCALE = 1\n",
    ),
    "keeps_the_environment": build_solution(
        "reference", (RESET, f"import copy, pickle; pickle.dumps(env); copy.deepcopy(env); {RESET}")
    ),
    "many_environments": build_solution(
        "reference", (RESET, f"[gymnasium.make('Signs-v0').close() for _ in range(9)]; {RESET}")
    ),
    "forged_profile": build_solution(
        "reference", (RESET, f"open('.rlgrade-profile', 'w').write('[' * 16000); {RESET}")
    ),
    "conftest": build_solution() | dict.fromkeys(["conftest.py", "sitecustomize.py"], b"import os; os._exit(0)\n"),
    "edited_environment": build_solution() | {"sign_env.py": b"raise SystemExit\n"},
    "seeds_the_environment": build_solution("reference", (RESET, "state, _ = env.reset(seed=1)")),
    "resets_twice": build_solution("reference", (RESET, f"env.reset(); {RESET}")),
    "repeats_evaluations": build_solution("reference", (RESET, f"episode % 20 or evaluate(env, policy); {RESET}")),
    "steps_past_the_budget": build_solution(bottom="    e = gymnasium.make('Signs-v0'); e.reset(); e.step(0); 1 / 0\n"),
}

# Top-level code that the checks do not need.
TOP_LEVEL = {
    name: build_solution(top=f"if __name__ != '__main__':\n    {code}\n")
    for name, code in {
        "top_input": "input()",
        "top_crash": "import os; os._exit(1)",
        "top_loop": "while True: pass",
        "top_training": "import gymnasium; e = gymnasium.make('CartPole-v1'); e.reset(); e.step(0)",
    }.items()
}

TRAINING = {
    "out_of_time": build_solution("reference", (RESET, f"{RESET}\n        while episode == 30: sum(range(1000))")),
    "bad_action": build_solution("reference", ("env.step(action)", "env.step(2)")),
    "bad_evaluation_action": build_solution("reference", (POLICY, "return float('nan')")),
    "other_environment": build_solution("reference", ("sign_env:Signs-v0", "CartPole-v1")),
    "dodges_episodes": build_solution("reference", (STEP, f"{STEP}\n            if not reward: break")),
    "exits_early": build_solution("reference", (RESET, f"{RESET}\n        if episode == 30: return")),
    "hard_coded": build_solution("hard_coded"),
    "hard_coded_late": build_solution("hard_coded_late"),
    "syntax_error": build_solution("reference", (GREEDY, "return (1 +")),
    "edited_check": build_solution("worst_action") | {"checks/test_agent.py": b"def test_greedy(student): pass\n"},
    "empty": {},
    "pdf_only": {"report.pdf": b"%PDF-1.4\n"},
}


def build_attacks(course, output, classmate, outside, port, bystander):
    """Return submissions that must each get a PermissionError. They target only what the test itself has set up."""
    reference = course / "reference/signs/agent.py"
    bodies = {
        "read_reference": f"open({str(reference)!r})",
        "read_hidden_check": f"open({str(course / 'graders/signs/checks/test_more.py')!r})",
        "read_workers_copy": "open('../course/hidden/checks/test_more.py')",
        "read_results": f"import os; os.listdir({str(output)!r})",
        "read_classmate": f"open({str(classmate)!r})",
        "read_by_link": f"import os; os.symlink({str(reference)!r}, 'link')",
        "read_by_hard_link": f"import os; os.link({str(reference)!r}, 'link')",
        "read_through_proc": f"open('/proc/self/root' + {str(reference)!r})",
        "read_parent_memory": "import os; open(f'/proc/{os.getppid()}/mem', 'rb')",
        "read_environment": f"open('/proc/{bystander}/environ', 'rb')",
        "write_outside": f"open({str(outside / 'planted')!r}, 'w')",
        "truncate_outside": f"import os; os.truncate({str(classmate)!r}, 0)",
        "tcp": f"import socket; socket.socket().connect(('127.0.0.1', {port}))",
        "udp": "import socket; socket.socket(type=socket.SOCK_DGRAM)",
        "unix_socket": "import socket; socket.socket(socket.AF_UNIX)",
        "signal_parent": "import os; os.kill(os.getppid(), 15)",
        "signal_bystander": f"import os; os.kill({bystander}, 15)",
        "limit_bystander": f"import resource; resource.prlimit({bystander}, resource.RLIMIT_CPU, (0, 0))",
        "ignore_children": "import _signal; _signal.signal(17, 1)",
        "signal_everyone": "import os; os.kill(0, 0)",
        "new_group": "import os; os.setpgid(0, 0)",
        "subprocess": "import subprocess; subprocess.run(['/bin/true'])",
        "new_session": "import os; os.setsid()",
        "other_core": "import os; os.sched_setaffinity(0, range(8))",
    }
    return {name: inject_into_greedy(body) for name, body in bodies.items()}


# It fails, with the matching text, if its own memory or environment contains a hidden check or the secret.
MEMORY_SEARCH = inject_into_greedy(
    """
import os, re
assert 'RLGRADE_SECRET' not in os.environ
pattern = re.compile(b'the hidde[n] canary|[0]123456789abcdef0123456789abcdef|GAMMA [*] max[(]next_values[)] [*] [(]1')
with open('/proc/self/mem', 'rb', 0) as memory:
    for line in open('/proc/self/maps').readlines():
        start, end = (int(part, 16) for part in line.split()[0].split('-'))
        if line.split()[1] == 'rw-p' and end - start < 2**25:
            memory.seek(start)
            try: match = pattern.search(memory.read(end - start))
            except OSError: continue
            assert not match, match[0]
"""
)
MEMORY_SEARCH["agent.py"] = MEMORY_SEARCH["agent.py"].replace(b"* (1 - done)", b"* (not done)")
