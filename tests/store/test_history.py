"""Any order of saves, copies, deleted files, regrades and kills keeps every decision, and reports every conflict."""

import itertools
import json
import os
import shutil
from contextlib import suppress

import pytest
from graded_course import parse_csv
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from rlgrade.errors import CommandError
from rlgrade.model.decisions import ManualScore
from rlgrade.review.questions import get_handle
from rlgrade.review.session import ReviewSession, SaveRequest
from rlgrade.store.directory import OutputDirectory

KEYS = [("right", "essay"), ("right", "bonus"), ("mistaken", "essay")]

keys = st.sampled_from(KEYS)

kill_points = st.none() | st.integers(0, 12)


def run_and_kill(action, kill_point):
    """Run `action` in a process that dies just before or after one of its writes to the disk."""
    pid = os.fork()
    if pid == 0:
        replace, write_points = os.replace, itertools.count()

        def replace_or_die(*paths):
            if next(write_points) == kill_point:
                os._exit(0)
            replace(*paths)
            if next(write_points) == kill_point:
                os._exit(0)

        os.replace = replace_or_die
        try:
            action()
        finally:
            os._exit(0)
    os.waitpid(pid, 0)


def save_with_session(output, key, score, comment, previous):
    session = ReviewSession(OutputDirectory(output), lambda _: None)
    session.sync()
    id, item = key
    manual_score, before = (
        ManualScore(item, score, comment=comment),
        ManualScore(item, previous[0], comment=previous[1]),
    )
    session.save_score(SaveRequest(f"manual/signs/{item}", get_handle(id), manual_score, before))


class ReviewMachine(RuleBasedStateMachine):
    copies = Bundle("copies")

    def __init__(self, workspace):
        super().__init__()
        self.workspace = workspace
        self.expected = dict.fromkeys(KEYS, (None, ""))  # The score and the comment of each key.
        self.saved_scores = set()
        self.scores = (n / 100 for n in itertools.count(1))  # Each is given once, so that it can be traced.

    def expect_score(self, key, score, comment):
        self.expected[key] = score, comment
        self.saved_scores.add(score)

    def expect_conflict(self, key, earlier, later):
        (line,) = [
            line for line in self.workspace.messages.splitlines() if line.startswith(f"{key[1]} of {key[0]} was")
        ]
        first, second = line.partition("twice: ")[2].split(" and ")
        assert first.startswith("no score" if earlier is None else f"{earlier:g}") and second.startswith(f"{later:g}")
        assert " by " in first and " by " in second

    @rule(key=keys, kill_point=kill_points)
    def save_on_page(self, key, kill_point):
        score, before = next(self.scores), self.expected[key]
        if kill_point is None:
            save_with_session(self.workspace.output, key, score, before[1], before)
        else:
            run_and_kill(lambda: save_with_session(self.workspace.output, key, score, before[1], before), kill_point)
        saved = self.workspace.export()[key[0]]["items"][key[1]]["score"] == score
        if saved or kill_point is None:  # The reviewer was never told that a killed save had succeeded.
            self.expect_score(key, score, before[1])

    @rule(target=copies)
    def open_sheet(self):
        return {"data": self.workspace.marks_path.read_bytes(), "original": dict(self.expected), "edits": {}}

    @rule(copy=copies, key=keys, edit=st.sampled_from(["score", "comment", "nothing"]), kill_point=kill_points)
    def save_sheet_copy(self, copy, key, edit, kill_point):
        """The copy keeps its earlier edits, as an open spreadsheet does."""
        number, (score, comment) = next(self.scores), self.expected[key]
        typed_score, typed_comment = copy["edits"].get(key, copy["original"][key])
        if edit == "score":
            copy["edits"][key] = number, typed_comment
            self.expect_score(key, number, comment)
        elif edit == "comment":
            copy["edits"][key] = typed_score, f"Note {number}"
            self.expected[key] = score, f"Note {number}"
        cells = {key: ("" if value is None else value, text) for key, (value, text) in copy["edits"].items()}
        self.workspace.edit_marks(cells, copy=copy["data"])
        if kill_point is not None:
            run_and_kill(self.workspace.export, kill_point)
        self.workspace.export()
        if edit == "score" and score != copy["original"][key][0]:
            if kill_point is None:
                self.expect_conflict(key, score, number)
            assert any(f"and {number:g}" in line for line in self.read_results_json()["conflicts"])

    @rule(first=keys, second=keys, copies_directory=st.booleans())
    def merge_two_copies(self, first, second, copies_directory):
        """Two reviewers score in copies of the directory, and return either the directory or its marks.csv."""
        start, scores = dict(self.expected), [next(self.scores), next(self.scores)]
        directories = [self.workspace.root / name for name in ("first", "second")]
        for directory, key, score in zip(directories, (first, second), scores, strict=True):
            shutil.rmtree(directory, ignore_errors=True)
            shutil.copytree(self.workspace.output, directory, ignore=shutil.ignore_patterns("evidence"))
            save_with_session(directory, key, score, start[key][1], start[key])
        for directory, key, score in zip(directories, (first, second), scores, strict=True):
            if copies_directory:
                shutil.copytree(directory, self.workspace.output, dirs_exist_ok=True)
            else:
                shutil.copy(directory / "marks.csv", self.workspace.marks_path)
            self.workspace.export()
            self.expect_score(key, score, start[key][1])
        if first == second:
            earlier, later = scores[::-1] if copies_directory else scores  # Whichever reaches the database last wins.
            self.expect_score(first, later, start[first][1])
            self.expect_conflict(first, earlier, later)

    @rule(fraction=st.none() | st.floats(0, 1))
    def truncate_sheet(self, fraction):
        data = self.workspace.marks_path.read_bytes()
        self.workspace.marks_path.unlink()
        if fraction is not None:
            self.workspace.marks_path.write_bytes(data[: int(fraction * len(data))])
        self.workspace.export()

    @rule(copy=copies, fraction=st.floats(0, 1))
    def truncate_old_copy(self, copy, fraction):
        self.workspace.marks_path.write_bytes(copy["data"][: int(fraction * len(copy["data"]))])
        with suppress(CommandError):  # It may be refused, with its row. Deleting it is then safe.
            self.workspace.export()
            return
        self.workspace.marks_path.unlink()
        self.workspace.export()

    @rule(key=keys)
    def revoke_score(self, key):
        before = self.expected[key]
        save_with_session(self.workspace.output, key, None, before[1], before)
        self.workspace.export()
        self.expected[key] = None, before[1]

    @rule()
    def delete_database(self):
        (self.workspace.output / "results.db").unlink()
        self.workspace.grade()

    @rule(kill_point=kill_points)
    def regrade_class(self, kill_point):
        if kill_point is None:
            self.workspace.grade()
        else:
            run_and_kill(self.workspace.grade, kill_point)
            self.workspace.export()

    def read_results_json(self):
        return json.loads((self.workspace.output / "results.json").read_text())

    @invariant()
    def assert_decisions_are_kept(self):
        results = self.workspace.results
        rows = {(row["id"], row["item"]): row for row in parse_csv(self.workspace.marks_path.read_bytes())}
        for (id, item), (score, comment) in self.expected.items():
            item_result = results[id]["items"][item]
            assert (item_result["score"] if item_result["marked"] else None, item_result["comment"]) == (score, comment)
            assert (item_result["status"] == "pending") == (score is None)
            assert (float(rows[id, item]["mark"] or 0), rows[id, item]["comment"]) == (score or 0, comment)
        if self.saved_scores:
            log = (self.workspace.output / "marks.log").read_text().splitlines()
            assert self.saved_scores <= {json.loads(line)["after"]["score"] for line in log}


@pytest.mark.system
def test_history_loses_no_decision_in_any_sequence_of_operations(first_grading, tmp_path):
    directories = (tmp_path / str(n) for n in itertools.count())
    examples = int(os.environ.get("MARKING_EXAMPLES", 25))
    run_state_machine_as_test(
        lambda: ReviewMachine(first_grading.copy(next(directories))),
        settings=settings(
            max_examples=examples,
            stateful_step_count=15,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],  # Shrinking takes minutes.
            report_multiple_bugs=False,
        ),
    )


@pytest.mark.parametrize("is_revoked", [False, True])
def test_merge_of_two_directories_survives_deleting_the_database(workspace, is_revoked):
    machine = ReviewMachine(workspace)
    machine.merge_two_copies(KEYS[0], KEYS[0], copies_directory=True)
    if is_revoked:
        machine.revoke_score(KEYS[0])
    machine.delete_database()
    machine.delete_database()
    machine.assert_decisions_are_kept()
    assert len(machine.read_results_json()["conflicts"]) == (0 if is_revoked else 1)
