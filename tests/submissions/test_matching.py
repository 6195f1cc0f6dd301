"""One submitted file matches at most one required file, and a tie goes to staff."""

import pytest
from downloads import write_download
from hypothesis import given
from hypothesis import strategies as st
from submission_course import AGENT, OTHER_AGENT, SOLVED, is_clean, make_code_notebook

from rlgrade.course import Course
from rlgrade.submissions import from_files

RUBRIC = '\ntitle = "Names"\nitems = [{ id = "code", points = 1, checks = ["*"] }]\n'
STUB = b'def act():\n    raise NotImplementedError("TODO: act")\n'
MAIN = {"main.py": b"def run():\n    return 1\n"}
NAME_PAIRS = {"numbered": ("agent-1", "agent-2"), "plain": ("agent", "agent-2"), "nested": ("easy/agent", "hard/agent")}
NAME_CASES = [
    (key, pair, suffix)
    for key in ("files", "replaceable", "data")
    for pair in NAME_PAIRS
    for suffix in (".npy", ".yaml", ".py")
]


def list_names(pair, suffix):
    return [stem + suffix for stem in NAME_PAIRS[pair]]


def make_contents(number):
    return f"def act():\n    return {number}\n".encode()


@pytest.fixture(scope="module")
def name_pair_bundles(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    for index, (key, pair, suffix) in enumerate(NAME_CASES):
        names = list_names(pair, suffix)
        lists = f"files = {['main.py', *names]}" if key == "files" else f"files = ['main.py']\n{key} = {names}"
        provided = dict.fromkeys(names if key != "data" else [], STUB)
        files = {"assignment.toml": (lists + RUBRIC).encode(), "main.py": b"def run():\n    pass\n"} | provided
        write_download(files, root / "assignments" / f"case{index}")
    course = Course(root)
    return {case: course[f"case{index}"].bundle for index, case in enumerate(NAME_CASES)}


DIFFERENT_CODE = {
    "parentheses": ("y = x * 1 - done", "y = x * (1 - done)"),
    "indentation": ("for x in xs:\n    a()\n    b()", "for x in xs:\n    a()\nb()"),
    "call": ("y = f()", "y = f"),
    "quotes": ("y = d['k']", "y = d[k]"),
    "space in a string": ("y = s.split(' ')", "y = s.split('')"),
    "tuple": ("f((a, b))", "f(a, b)"),
}


def wrap_in_function(body):
    return ("\ndef extra():\n" + "".join(f"    {line}\n" for line in body.splitlines())).encode()


@pytest.mark.parametrize(
    "name", ["q_agent (1).py", "q_agent-2.py", "Q_Agent.py", "q_agent.py.txt", "my_hw.py", "宿題/é.py"]
)
def test_match_file_accepts_renamed_program_with_note(script, name):
    submission = from_files("id", script, {name: AGENT, "scratch.py": b"x = ("})
    assert submission.files == SOLVED and is_clean(submission)
    assert submission.notes == [f"{name} was used as q_agent.py.", "Not used: scratch.py."]
    assert list(submission.hashes) == [name]


@pytest.mark.parametrize("edit", [b"", b"# a comment\n", b'student1 = "Named"\n'])
def test_match_file_prefers_solved_file_to_skeleton(script, edit):
    skeleton = edit + script.skeleton["q_agent.py"]
    for solved in ("solved.py", "deeper/q_agent.py"):
        assert from_files("id", script, {"q_agent.py": skeleton, solved: AGENT}).files == SOLVED


def test_match_file_prefers_exact_name(script):
    submission = from_files("id", script, {"q_agent.py": AGENT, "a.py": OTHER_AGENT, "old/q_agent.py": OTHER_AGENT})
    assert submission.files == SOLVED and is_clean(submission)


@pytest.mark.parametrize("names", [("q_agent (1).py", "final.py"), ("v1/q_agent.py", "v2/q_agent.py")])
def test_match_file_blocks_on_tie_between_programs(script, names):
    reason = from_files("id", script, dict(zip(names, (AGENT, OTHER_AGENT), strict=True))).pending_reason
    assert all(name in reason for name in names)
    assert not from_files("id", script, dict(zip(names, (AGENT, b"# a copy\n" + AGENT), strict=True))).pending_reason


@pytest.mark.parametrize("case", NAME_CASES, ids="-".join)
def test_match_file_uses_only_closest_name(name_pair_bundles, case):
    _, pair, suffix = case
    for name in list_names(pair, suffix):
        for copy_suffix in ("", " (2)", "-1"):
            path = "work/" + name.replace(suffix, copy_suffix + suffix)
            submission = from_files(
                "id", name_pair_bundles[case], {"work/main.py": MAIN["main.py"], path: make_contents(1)}
            )
            assert submission.files == MAIN | {name: make_contents(1)} and not submission.pending_reason


@pytest.mark.parametrize("case", [case for case in NAME_CASES if case[1] != "plain"], ids="-".join)
def test_match_file_blocks_on_tie_between_names(name_pair_bundles, case):
    submission = from_files("id", name_pair_bundles[case], MAIN | {f"agent{case[2]}": make_contents(1)})
    assert submission.files == MAIN and f"agent{case[2]} could be" in submission.pending_reason


@given(
    st.sampled_from(NAME_CASES),
    st.lists(
        st.tuples(st.sampled_from(["", "easy/", "hard/", "old/"]), st.sampled_from(["", "-1", "-2", " (1)", "-2-1"])),
        max_size=4,
        unique=True,
    ),
)
def test_match_file_never_uses_one_file_twice(name_pair_bundles, case, variants):
    paths = [f"{directory}agent{copy_suffix}{case[2]}" for directory, copy_suffix in variants]
    submission = from_files(
        "id", name_pair_bundles[case], MAIN | {path: make_contents(paths.index(path)) for path in paths}
    )
    assert submission.files and len(set(submission.files.values())) == len(submission.files)


def test_match_file_blocks_on_tie_between_data_files(script):
    submission = from_files("id", script, SOLVED | {"run1/best.pkl": b"1", "run2/best.pkl": b"2"})
    assert "run1/best.pkl, run2/best.pkl are different versions of best.pkl" in submission.pending_reason


@pytest.mark.parametrize("difference", DIFFERENT_CODE)
def test_match_file_distinguishes_syntax_trees(script, difference):
    first, second = (SOLVED["q_agent.py"] + wrap_in_function(body) for body in DIFFERENT_CODE[difference])
    assert (
        "different versions"
        in from_files("id", script, {"q_agent (1).py": first, "q_agent (2).py": second}).pending_reason
    )
    copies = {"optimizers (1).py": first, "optimizers (2).py": second}
    assert "different versions of optimizers.py" in from_files("id", script, SOLVED | copies).pending_reason


def test_replacement_requires_changed_syntax_tree(tmp_path):
    provided = b'def mask(x, done):\n    """Mask\n    it."""\n    return x * 1 - done\n'
    specification = f"files = ['main.py']\nreplaceable = ['net.py']{RUBRIC}".encode()
    files = {"assignment.toml": specification, "net.py": provided, "fixed.py": provided} | MAIN
    write_download(files, tmp_path / "assignments/one")
    bundle = Course(tmp_path)["one"].bundle
    edited = provided.replace(b"1 - done", b"(1 - done)")
    submission = from_files("id", bundle, MAIN | {"net.py": edited, "fixed.py": edited})
    assert submission.files["net.py"] == edited and [flag.kind for flag in submission.flags] == ["provided"]
    reformatted = b"def mask(x,done):  # Mine.\n\t'''Mask it.'''\n\treturn ((x*1)-done)\n"
    submission = from_files("id", bundle, MAIN | {"net.py": reformatted, "fixed.py": reformatted})
    assert submission.files == MAIN and not submission.flags


def test_match_file_prefers_entry_point_and_then_format_of_skeleton(script):
    notebook = make_code_notebook(OTHER_AGENT.decode())
    submission = from_files("id", script, {"mine.py": AGENT, "mine.ipynb": notebook})
    assert list(submission.hashes) == ["mine.py"] and not submission.blockers
    submission = from_files("id", script, {"base.py": AGENT, "main.py": b"import base\n" + OTHER_AGENT})
    assert list(submission.hashes) == ["main.py", "base.py"] and not submission.blockers


def test_match_file_prefers_similar_contents_to_similar_name(script):
    submission = from_files("id", script, {"q_agent (1).py": b"x = 1", "final.py": AGENT})
    assert submission.files == SOLVED and not submission.blockers
