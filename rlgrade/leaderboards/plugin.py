"""Keeps the pseudonyms and leaderboard.html in the output directory."""

import hmac
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from rlgrade.files import write_atomically
from rlgrade.leaderboards.ranking import Leaderboard, build_leaderboards
from rlgrade.model.bundle import Bundle
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.submission import Submission
from rlgrade.reports.rendering import render_page
from rlgrade.store.database import Database
from rlgrade.store.plugins import DirectoryPlugin

_ADJECTIVES = (
    "Amber Azure Bronze Cedar Cobalt Copper Coral Crimson Dawn Desert Dusk Emerald Forest Frost Glacier Granite "
    "Harbour Indigo Island Jade Lunar Maple Meadow Misty Ocean Polar Prairie River Scarlet Silver Solar Violet"
)
_ANIMALS = (
    "Badger Bison Condor Crane Dolphin Eagle Egret Falcon Finch Fox Gazelle Gecko Hare Heron Ibex Jaguar "
    "Kestrel Koala Lark Lynx Marten Moose Narwhal Orca Osprey Otter Owl Puffin Raven Robin Swift Wren"
)


class LeaderboardPlugin(DirectoryPlugin):
    """Stores each pseudonym during grading, so that later commands can write the page without the secret."""

    def on_submission_stored(self, bundle: Bundle, submission: Submission, secret: str) -> None:
        """Derive the pseudonym of `submission` from `secret`, if `bundle` has a leaderboard."""
        if secret and any(item.leaderboard for item in bundle.spec.items):
            assign_pseudonym(self.database, secret, submission.id)

    def annotate_result(self, result: Result) -> Result:
        """Return `result` with its pseudonym, if it has a leaderboard."""
        if any(item.leaderboard for item in result.items):
            return replace(result, pseudonym=get_pseudonym(self.database, result.id))
        return result

    def write_pages(self, results: ClassResults) -> None:
        """Write leaderboard.html for `results`, or delete it if they have no leaderboard."""
        path = self.directory.path / "leaderboard.html"
        if leaderboards := build_leaderboards(results.submissions):
            write_atomically(path, render_leaderboards(leaderboards).encode(errors="replace"))
        else:
            path.unlink(missing_ok=True)


def render_leaderboards(leaderboards: list[Leaderboard]) -> str:
    """Return the HTML page that shows `leaderboards`."""
    return render_page(Path(__file__).with_name("leaderboard.html"), boards=leaderboards)


def assign_pseudonym(database: Database, secret: str, submission_id: str) -> None:
    """Store the first pseudonym for `secret` and `submission_id` that no other submission in `database` has."""
    candidates = (_derive_pseudonym(secret, submission_id, attempt) for attempt in count())
    pseudonym = next(name for name in candidates if database.get_value(f"bearer/{name}", str) in (None, submission_id))
    database.set_value(f"bearer/{pseudonym}", submission_id)
    database.set_value(f"pseudonym/{submission_id}", pseudonym)


def get_pseudonym(database: Database, submission_id: str) -> str:
    """Return the pseudonym of `submission_id` in `database`, or "" if it has none."""
    return database.get_value(f"pseudonym/{submission_id}", str) or ""


def _derive_pseudonym(secret: str, submission_id: str, attempt: int) -> str:
    """Students keep their pseudonyms across assignments, so this derivation must never change."""
    key, message = (text.encode(errors="backslashreplace") for text in (secret, f"pseudonym {attempt} {submission_id}"))
    digest = hmac.digest(key, message, "sha256")
    adjective, animal = _ADJECTIVES.split()[digest[0] % 32], _ANIMALS.split()[digest[1] % 32]
    return f"{adjective} {animal} {int.from_bytes(digest[2:]) % 10**6:06}"
