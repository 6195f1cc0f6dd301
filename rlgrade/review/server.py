"""The review page's HTTP server. It listens on loopback only, and requires a token."""

import hmac
import secrets
import signal
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec

from rlgrade.errors import CommandError
from rlgrade.reports.rendering import render_page
from rlgrade.review.listings import get_highlight_css
from rlgrade.review.session import MAX_COMMENT_LENGTH, CommentRequest, EditConflictError, ReviewSession, SaveRequest
from rlgrade.review.views import PAGES_DIRECTORY
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.marks_sync import list_returned_sheets
from rlgrade.store.sync import open_database

_POLL_SECONDS = 0.5
_MAX_REQUEST_BYTES = 100_000
# Directives of the Content-Security-Policy.
_PAGE_POLICY = "script-src 'self'; connect-src 'self'; img-src 'self' data:; media-src 'self' data:; frame-src 'self'"
_SANDBOX_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FRAME_POLICY = "frame-ancestors 'self'"


def run_review(directory: OutputDirectory, log: LogFunction, *, port: int, hide_names: bool, browser: bool) -> None:
    """Serve the review page of `directory` on `port` until interrupted. With `browser`, also open it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serve_review(directory, log, port, hide_names) as url, suppress(KeyboardInterrupt):
        log(f"Open {url}")
        log(f"Each score is saved at once, and written to {directory.marks_path}. Press Ctrl-C to stop.")
        if browser:
            webbrowser.open(url)
        while True:
            time.sleep(60)
    log(f"Results and reports are in {directory.path}.")


@contextmanager
def serve_review(
    directory: OutputDirectory, log: LogFunction, port: int = 0, hide_names: bool = False
) -> Iterator[str]:
    """Serve the review page and yield its URL, keeping the published files in `directory` up to date meanwhile."""
    directory.require_results()
    session = ReviewSession(directory, log)
    with open_database(directory, log):
        session.sync()
    if session.error:
        log(session.error)
    try:
        server = ReviewServer(session, port, hide_names)
    except OSError as error:
        raise CommandError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    stop_event = threading.Event()
    threads = [
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True),
        threading.Thread(target=_watch_directory, args=[directory, session, stop_event], daemon=True),
    ]
    for thread in threads:
        thread.start()
    try:
        yield server.url
    finally:
        stop_event.set()
        server.shutdown()
        server.server_close()
        for thread in threads:
            thread.join()
        session.sync()
    if session.error:
        raise CommandError(session.error)


def _watch_directory(directory: OutputDirectory, session: ReviewSession, stop_event: threading.Event) -> None:
    """Synchronize `session` once another program has changed `directory`, and has not written for one interval."""
    paths = directory.marks_path, directory.extensions_path, directory.database_path
    previous_stats = synced_stats = None
    while not stop_event.wait(_POLL_SECONDS):
        stats = [_get_file_stat(path) for path in (*paths, *list_returned_sheets(directory))]
        if stats == previous_stats and stats != synced_stats:
            try:
                session.sync()
            except CommandError as error:
                session.error = str(error)
            synced_stats = stats
        previous_stats = stats


def _get_file_stat(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
    return None


class ReviewServer(ThreadingHTTPServer):
    """Serves `session` on `port`, or on a free port if that is 0. `hide_names` is the page's initial setting."""

    request_queue_size = 128

    def __init__(self, session: ReviewSession, port: int, hide_names: bool) -> None:
        super().__init__(("127.0.0.1", port), _RequestHandler)
        self.session, self.token = session, secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/?token={self.token}"
        self.page = render_page(
            PAGES_DIRECTORY / "review.html",
            allow=_PAGE_POLICY,
            hide_names=hide_names,
            max_comment_length=MAX_COMMENT_LENGTH,
            highlight_css=get_highlight_css(),
        ).encode()
        self.scripts = {f"/{path.name}": path.read_bytes() for path in PAGES_DIRECTORY.glob("*.js")}


class _RequestHandler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            try:
                self._dispatch_request()
            except PermissionError:
                self._send_json({"error": "Open the URL that `grade review` printed."}, HTTPStatus.FORBIDDEN)
            except EditConflictError as conflict:
                self._send_json({"current": conflict.current, "author": conflict.author}, HTTPStatus.CONFLICT)
            except CommandError as error:
                self._send_json({"error": str(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)
            except LookupError, ValueError, FileNotFoundError, msgspec.DecodeError:
                self._send_json({"error": "The request is invalid."}, HTTPStatus.BAD_REQUEST)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because URLs contain the token."""

    def _dispatch_request(self) -> None:
        path, _, query_string = self.path.partition("?")
        query, session = dict(parse_qsl(query_string)), self.server.session
        # DNS rebinding resolves another site's name to loopback, but cannot hide that name. A tunnel changes the port.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise PermissionError
        if path in self.server.scripts:
            return self._send_bytes(self.server.scripts[path], "text/javascript; charset=utf-8", _SANDBOX_POLICY)
        if path == "/file":
            index = int(query["index"])
            data, media_type = session.read_file(query["question"], query["handle"], index, query["signature"])
            is_pdf = media_type == "application/pdf"  # PDF viewers refuse to run in a sandbox.
            policy = _FRAME_POLICY if is_pdf else f"{_SANDBOX_POLICY}; {_FRAME_POLICY}"
            return self._send_bytes(data, media_type, policy)
        token = query.get("token", "") if path == "/" else self.headers.get("X-Token", "")
        if not hmac.compare_digest(token.encode(), self.server.token.encode()):
            raise PermissionError
        hide_names = "hide_names" in query
        match self.command, path:
            case "GET", "/":
                self._send_bytes(self.server.page, "text/html; charset=utf-8", "frame-ancestors 'none'")
            case "GET", "/state":
                self._send_json(session.get_state(query.get("question", ""), hide_names))
            case "GET", "/submission":
                self._send_json(session.render_entry(query["question"], query["handle"], hide_names))
            case "GET", "/files":
                self._send_json({"html": session.render_files(query["question"], query["handle"], hide_names)})
            case "POST", "/score":
                session.save_score(msgspec.json.decode(self._read_body(), type=SaveRequest))
                self._send_json({})
            case "POST", "/comment":
                session.save_comment(msgspec.json.decode(self._read_body(), type=CommentRequest))
                self._send_json({})
            case "POST", "/dismiss":
                self._read_body()
                session.dismiss_notices()
                self._send_json({})
            case _:
                raise LookupError

    def _read_body(self) -> bytes:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 < length <= _MAX_REQUEST_BYTES:
            raise CommandError(f"A request body can have at most {_MAX_REQUEST_BYTES:,} bytes.")
        return self.rfile.read(length)

    def _send_json(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send_bytes(msgspec.json.encode(value), "application/json", _SANDBOX_POLICY, status)

    def _send_bytes(self, data: bytes, media_type: str, policy: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Security-Policy", policy)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(data)
