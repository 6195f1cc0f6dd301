"""The review server's access control and concurrency."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
from graded_course import make_submission, post_score, send_request

from rlgrade.review.questions import get_handle
from rlgrade.review.server import serve_review
from rlgrade.store.directory import OutputDirectory

ESSAY = "manual/signs/essay"

EXTRA_IDS = [f"member{index:02}" for index in range(12)]


def test_two_servers_store_all_scores_during_a_regrade(workspace):
    workspace.submit(**{id: make_submission(answer=id) for id in EXTRA_IDS})
    workspace.grade()
    with (
        serve_review(OutputDirectory(workspace.output), print) as one,
        serve_review(OutputDirectory(workspace.output), print) as other,
    ):
        regrade = threading.Thread(target=workspace.grade)
        regrade.start()
        with ThreadPoolExecutor(8) as pool:
            requests = [
                (server, id, 1, item) for id in EXTRA_IDS for server, item in ((one, "essay"), (other, "bonus"))
            ]
            assert set(pool.map(lambda arguments: post_score(*arguments), requests)) == {200}
            assert sorted(pool.map(post_score, [one, other], ["right"] * 2, [1, 2])) == [200, 409]
        regrade.join()
    assert {(workspace.results[id]["score"], workspace.results[id]["extra"]) for id in EXTRA_IDS} == {(11, 1)}


def test_server_requires_token_and_listens_on_loopback_only(workspace):
    with serve_review(OutputDirectory(workspace.output), print) as url:
        assert send_request(url, "/state")[0] == 200
        refused = [
            send_request(url, "/"),
            send_request(url, "/?token=wrong"),
            send_request(url, "/state", **{"X-Token": ""}),
            send_request(url, "/score", {"question": ESSAY}, **{"X-Token": "wrong"}),
            send_request(url, "/state", Host="rebound.example"),
            send_request(url, f"/file?question={ESSAY}&handle={get_handle('right')}&index=-1&signature=guess"),
        ]
        assert {status for status, _ in refused} == {403}
        assert send_request(url, "/score", {"question": ESSAY})[0] == 400
        port = urlsplit(url).port
        bound = {
            c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN" and c.laddr.port == port
        }
        assert bound == {"127.0.0.1"}
