"""Renders the HTML fragments of the review page for one submission."""

from functools import partial
from pathlib import Path
from typing import Any

from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.results import Result
from rlgrade.model.submission import Submission
from rlgrade.reports.rendering import render_page
from rlgrade.reports.sections import build_sections
from rlgrade.reports.training import build_training_views
from rlgrade.review.answers import render_answer, render_question_text
from rlgrade.review.attachments import SubmissionFiles, decode_leniently, get_source_files
from rlgrade.review.evidence import list_excerpts, list_flag_excerpts, list_syntax_error_excerpts, select_flag_sections
from rlgrade.review.markup import MarkupRenderer
from rlgrade.review.questions import Question
from rlgrade.scoring import Decisions, score_submission
from rlgrade.submissions.answers import count_sentences, find_long_answers

PAGES_DIRECTORY = Path(__file__).with_name("pages")


def render_submission(question: Question, graded: GradedSubmission, files: SubmissionFiles) -> str:
    """Return the parts of `graded` that `question` is about. An error shows `files` as downloads, so no file blocks."""
    try:
        return render_page(PAGES_DIRECTORY / f"{question.kind}.html", **_build_context(question, graded, files))
    except Exception as error:
        return render_page(PAGES_DIRECTORY / "error.html", error=repr(error)[:200], files=files.list_downloads())


def render_question(question: Question, graded: GradedSubmission) -> str:
    """Return the course's text for `question`, from the bundle of `graded`. It is empty unless the item is manual."""
    bundle = graded.options.bundle
    item = next((item for item in bundle.spec.items if item.id == question.item and item.manual), None)
    if not item:
        return ""
    text = render_question_text(bundle, item)
    handout = "" if text else MarkupRenderer().render_markdown(decode_leniently(bundle.files.get("handout.md", b"")))
    return render_page(PAGES_DIRECTORY / "question.html", text=text, handout=handout, item=item)


def render_guide(question: Question, graded: GradedSubmission, other_decisions: Decisions) -> str:
    """Return the instructions for `question`. `graded` is scored with only `other_decisions`, which are not on it."""

    def score_with(verdict: ManualScore) -> Result:
        decisions = [*other_decisions, verdict]
        return score_submission(graded.options, graded.submission, graded.job_results, decisions).result

    flag = next((flag for flag in graded.result.flags if flag.item == question.item), None)
    return render_page(
        PAGES_DIRECTORY / "guide.html",
        question=question,
        guide=MarkupRenderer().render_markdown(graded.options.bundle.grading_guide.get(question.item, "")),
        flag=flag,
        undecided=graded.result,
        confirmed=flag and score_with(ManualScore(question.item, verdict="confirmed")),
        cleared=flag and score_with(ManualScore(question.item, verdict="cleared")),
    )


def render_all_files(submission: Submission, files: SubmissionFiles, report_url: str) -> str:
    """Return all `files` of `submission`. `report_url` is that of the student's report, or empty to hide names."""
    return render_page(
        PAGES_DIRECTORY / "all_files.html",
        files=files.render_all_files(),
        submission=submission,
        notes=submission.notes if report_url else [],  # They contain file names.
        report_url=report_url,
    )


def _build_context(question: Question, graded: GradedSubmission, files: SubmissionFiles) -> dict[str, Any]:
    """Return the variables of the template for the kind of `question`."""
    submission, bundle = graded.submission, graded.options.bundle
    context: dict[str, Any] = {
        "problems": submission.problems,
        "syntax_errors": list(list_syntax_error_excerpts(submission)),
        "attachment_labels": files.list_attachment_labels(),
        "list_excerpts": partial(list_excerpts, submission),
    }
    if question.kind == "flag":
        flags = [flag for flag in graded.result.flags if flag.item == question.item]
        sections = select_flag_sections(flags[0], build_sections(graded)) if flags else []
        excerpts = list(list_flag_excerpts(flags[0], graded)) if flags else []
        long_items = find_long_answers(bundle.spec, submission.answers) if flags and flags[0].kind == "length" else []
        long_answers = [
            (item, count_sentences(submission.answers[item.id].text), render_answer(item, bundle, submission, files))
            for item in long_items
        ]
        context |= {"flags": flags, "excerpts": excerpts, "long_answers": long_answers}
    else:
        section = next(section for section in build_sections(graded) if section.item.id == question.item)
        sections = [] if section.item.manual else [section]
        context["section"] = section
    if question.kind == "manual":
        context["answer"] = render_answer(section.item, bundle, submission, files)
    else:
        context["source_files"] = [files.render_file(*file) for file in get_source_files(submission).items()]
    return context | {"sections": sections, "training_views": build_training_views(graded, sections)}
