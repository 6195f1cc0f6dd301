"""Scoring: pure functions of a bundle, a submission, its job results and reviewers' decisions."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from rlgrade.extensions import ITEM_ANNOTATORS, RUN_REQUESTERS, load_extensions
from rlgrade.model.decisions import APPEAL_ITEM, DeadlineExtension, ManualScore
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import RunId, RunRequest, SubmissionResults
from rlgrade.model.results import ItemResult
from rlgrade.model.submission import Submission
from rlgrade.scoring.submission_scorer import SubmissionScorer

Decisions = Sequence[ManualScore | DeadlineExtension]
# The types of the extension points. Neither may change a score.
ItemAnnotator = Callable[[GradedSubmission, ItemResult], ItemResult]
RunRequester = Callable[[GradedSubmission], Iterable[RunId]]


def score_submission(
    options: GradingOptions, submission: Submission, job_results: SubmissionResults, decisions: Decisions = ()
) -> GradedSubmission:
    """Score `submission` under `options`, from its `job_results` so far and the reviewers' `decisions`."""
    result = SubmissionScorer(options, submission, job_results, decisions).compute_result()
    graded = GradedSubmission(options, submission, job_results, result)
    annotators: Sequence[ItemAnnotator] = load_extensions(ITEM_ANNOTATORS)
    items = result.items
    for annotate in annotators:
        items = [annotate(graded, item) for item in items]
    return replace(graded, result=replace(result, items=items))


def list_run_requests(
    options: GradingOptions, submission: Submission, job_results: SubmissionResults, decisions: Decisions = ()
) -> list[RunRequest]:
    """Return the runs to start or continue, given the arguments of `score_submission`.

    The runs that only explain a score are requested once the score needs no further run.
    """
    scorer = SubmissionScorer(options, submission, job_results, decisions)
    requests = [request for request in scorer.run_requests if not job_results.has_complete_run(request.id)]
    if requests or not job_results.runs:
        return requests
    graded = GradedSubmission(options, submission, job_results, scorer.compute_result())
    return [RunRequest(run_id) for run_id in list_explanatory_runs(graded)]


def list_explanatory_runs(graded: GradedSubmission) -> list[RunId]:
    """Return the runs that features request to explain the scores in `graded`."""
    requesters: Sequence[RunRequester] = load_extensions(RUN_REQUESTERS)
    return [run_id for request_runs in requesters for run_id in request_runs(graded)]


def get_appeal_time_limit(submission: Submission, decisions: Decisions) -> float | None:
    """Return the time limit that an appeal in `decisions` grants, unless the code of `submission` has changed since."""
    for decision in decisions:
        if isinstance(decision, ManualScore) and decision.item == APPEAL_ITEM:
            return decision.score if decision.content_hash in ("", *submission.content_hashes) else None
    return None
