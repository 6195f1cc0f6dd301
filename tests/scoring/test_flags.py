"""The penalties of flags, and how long a verdict applies."""

import pytest
from msgspec.structs import replace
from tiny_course import SIGNS

from rlgrade.model.blockers import Blocker
from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import GradingOptions
from rlgrade.model.submission import Submission
from rlgrade.scoring.flags import FlagSet, list_unconfirmed_penalties

PENALTIES = {"sandbox": 1}
OPTIONS = GradingOptions(replace(SIGNS.bundle, spec=replace(SIGNS.spec, penalties=PENALTIES)))


def flag_blocker(blocker, *verdicts):
    """Return the flag for `blocker` and the points that it costs, given `verdicts`."""
    flags = FlagSet(
        OPTIONS, Submission("a", "signs", {"agent.py": b""}), {verdict.item: verdict for verdict in verdicts}
    )
    flags.flag_blockers([blocker])
    (flag,), penalties = flags.compute_penalties()
    return flag, sum(penalty.points for penalty in penalties)


@pytest.mark.parametrize(
    ("blocker", "expected_points"),
    [
        (Blocker("library", name="seaborn"), 0),
        (Blocker("memory"), 0),
        (Blocker("file"), 0),
        (Blocker("sandbox"), 1),
    ],
)
def test_sandbox_penalty_applies_only_to_refused_access(blocker, expected_points):
    flag, points = flag_blocker(blocker)
    assert (flag.pending_penalty, points, list_unconfirmed_penalties([flag], PENALTIES)) == (expected_points, 0, [])
    assert flag_blocker(blocker, ManualScore(flag.item, verdict="confirmed"))[1] == expected_points


def test_held_verdict_follows_subjects_and_ignores_wording():
    blocker = Blocker("unreadable", "Could not use work.zip.", subjects=["work.zip"])
    flag, _ = flag_blocker(blocker)
    verdict = ManualScore(flag.item, verdict="cleared", content_hash=flag.content_hash)
    assert flag_blocker(replace(blocker, detail="work.zip is damaged."), verdict)[0].verdict == "cleared"
    assert flag_blocker(replace(blocker, subjects=["other.zip"]), verdict)[0].verdict == ""
