// The entry point: saving scores, navigating the class, and the keyboard shortcuts for both.
import { bufferKey, enqueueAction, isBusy } from "./actions.js";
import { showAllFiles, zoomFirstVisibleImage } from "./dialogs.js";
import { $, formatScore, getQuestion, isFlag, page, sendRequest, setMessage, token } from "./page.js";
import { getRowIndex, getSearchLabel, renderProgress } from "./progress.js";
import {
  continueInComment, handleCharacter, isEdited, isUntouched, parseForm, resetForm, setVerdict,
} from "./score_form.js";

const CONFLICT_HINT = "Enter replaces that with yours. Esc keeps it.";
const POLL_INTERVAL_MS = 2000;
const EDITING_KEYS = ["Enter", "Tab", "Backspace", "Escape", "ArrowDown", "ArrowUp"];
const HIDE_NAMES_STORAGE_KEY = `hide names ${token.slice(0, 6)}`; // The setting lasts as long as the server runs.

const isPending = (row) => row.state === "due" || row.state === "changed";
const isDialogOpen = () => Boolean(document.querySelector("dialog[open]"));
const render = () => renderProgress(navigate);

// Displays question `key`, with the row that `selectRow` returns, or else the first pending row.
async function loadEntry(key, selectRow) {
  const state = await sendRequest("/state", { question: key });
  const { handle } = selectRow(state.rows) ?? state.rows.find(isPending) ?? state.rows[0];
  const entry = await sendRequest("/submission", { question: state.question, handle });
  if (state.question !== page.entry?.question) $("question-text").innerHTML = entry.question_html;
  page.state = state;
  page.entry = { ...entry, question: state.question, handle };
  history.replaceState(null, "", `#${new URLSearchParams({ question: state.question, handle })}`);
  $("submission").innerHTML = entry.submission_html;
  $("guide").innerHTML = entry.guide_html;
  $("form").classList.toggle("flag", isFlag());
  $("max-score").textContent = `/ ${entry.max_score}`;
  $("score").placeholder = isFlag() ? "No verdict" : "";
  $("comment").placeholder = getQuestion().kind === "manual" ? "Comment for the student" : "Reason";
  setMessage("error", "");
  render();
  $("content").scrollIntoView();
  resetForm(entry.score);
}

async function saveScore() {
  const { entry } = page;
  const score = parseForm();
  if (formatScore(score) && !score.comment && getQuestion().kind !== "manual") {
    $("comment").focus();
    throw new Error("Give a reason.");
  }
  const body = { question: entry.question, handle: entry.handle, score, previous_score: entry.score };
  const { current, author } = await sendRequest("/score", {}, body);
  entry.score = current ?? score;
  entry.hasConflict = Boolean(current);
  if (current) {
    $("score").focus();
    const value = (formatScore(current) || "no score") + (current.comment ? `, “${current.comment}”` : "");
    throw new Error(`Not saved: meanwhile this was given ${value} by ${author}. ${CONFLICT_HINT}`);
  }
  $("save-status").textContent = formatScore(score) ? `Saved ${formatScore(score)}` : "Saved, with no score";
}

function navigate(key, handle) {
  enqueueAction(async () => {
    if (isEdited() && page.entry.hasConflict) {
      $("score").focus(); // After a click, Enter would press the button again.
      const value = formatScore(page.entry.score) || "no score";
      throw new Error(`Not saved: someone else gave this ${value}. ${CONFLICT_HINT}`);
    }
    if (isEdited()) await saveScore();
    await loadEntry(key, (rows) => rows.find((row) => row.handle === handle));
  });
}

async function saveAndAdvance() {
  if (isEdited() || !$("changed").hidden) await saveScore();
  await loadEntry(page.entry.question, (rows) => {
    const index = rows.findIndex((row) => row.handle === page.entry.handle);
    return [...rows.slice(index + 1), ...rows.slice(0, index + 1)].find(isPending) ?? rows[index];
  });
}

function moveToStudent(offset) {
  const { question, rows } = page.state;
  navigate(question, rows.at((getRowIndex() + offset) % rows.length).handle);
}

function moveToQuestion(offset) {
  const { questions } = page.state;
  navigate(questions.at((questions.indexOf(getQuestion()) + offset) % questions.length).key);
}

// No shortcut is a letter, so that typing a sentence cannot trigger one.
const SHORTCUTS = {
  ArrowDown: () => moveToStudent(1),
  ArrowUp: () => moveToStudent(-1),
  "]": () => moveToQuestion(1),
  "[": () => moveToQuestion(-1),
  "?": showAllFiles,
  "+": zoomFirstVisibleImage,
  "*": () => $("hide-names").click(),
};

// Returns false for a key that the browser should handle. A buffered key was pressed before this entry was displayed.
function handleKey({ key, shiftKey, repeat }, wasBuffered) {
  const target = document.activeElement;
  const isControl = target.matches("button, a, summary, video, #hide-names");
  if (key === "Escape") {
    $("search").value = "";
    setMessage("error", "");
    page.entry.hasConflict = false;
    resetForm(page.entry.score);
  } else if (key === "Enter" && target === $("search")) {
    searchStudent();
  } else if (key === "Enter" && !shiftKey && !isControl) {
    if (!repeat && (isEdited() || !wasBuffered)) enqueueAction(saveAndAdvance);
  } else if (target === $("comment") || target === $("search") || (isControl && key === " ")) {
    return false;
  } else if (key === "Tab" && !shiftKey && target === $("score")) {
    continueInComment("");
  } else if (Object.hasOwn(SHORTCUTS, key)) {
    SHORTCUTS[key]();
  } else if (key === "/" && (isUntouched() || !isEdited())) {
    $("search").focus();
  } else if (key === " " && isUntouched()) {
    scrollBy(0, (shiftKey ? -0.8 : 0.8) * innerHeight);
  } else {
    return key.length === 1 && handleCharacter(key);
  }
  return true;
}

// Applies the browser's default editing action for a buffered key.
function emulateTyping({ key }) {
  const field = document.activeElement;
  const text = { Backspace: "", Enter: "\n" }[key] ?? key;
  if (!field.setRangeText || text.length > 1) return;
  const isCollapsed = field.selectionStart === field.selectionEnd;
  const start = key === "Backspace" && isCollapsed ? Math.max(0, field.selectionStart - 1) : field.selectionStart;
  field.setRangeText(text, start, field.selectionEnd, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

function handleDialogKey(event) {
  if ($("comment-dialog").open || !["?", "+"].includes(event.key)) return;
  event.preventDefault();
  if ($("zoom-dialog").open) $("zoom-dialog").close();
  else if (event.key === "+") zoomFirstVisibleImage();
  else $("files-dialog").close();
}

function searchStudent() {
  const normalize = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const query = normalize($("search").value.trim());
  const { question, rows } = page.state;
  const match =
    rows.find((row) => normalize(getSearchLabel(row)) === query) ??
    rows.find((row) => normalize([row.label, ...row.identifiers].join(" ")).includes(query));
  if (!query || !match) return setMessage("error", "No student matches that search.");
  $("search").value = "";
  navigate(question, match.handle);
}

// Updates the progress with changes from other tabs and from marks.csv. The displayed submission is unchanged.
async function pollState() {
  if (isBusy() || !page.entry || document.hidden) return;
  const previousState = page.state;
  const wasHidingNames = $("hide-names").checked;
  try {
    const state = await sendRequest("/state", { question: previousState.question });
    const isStale = isBusy() || page.state !== previousState || wasHidingNames !== $("hide-names").checked;
    if (isStale || state.question !== previousState.question) return;
    page.state = state;
    render();
  } catch (error) {
    setMessage("sync-error", error.message);
  }
}

document.addEventListener("keydown", (event) => {
  if (!page.entry || event.isComposing || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  if (isDialogOpen()) return handleDialogKey(event);
  if (event.key.length > 1 && !EDITING_KEYS.includes(event.key)) return;
  const replayKey = () => event.repeat || isDialogOpen() || handleKey(event, true) || emulateTyping(event);
  if (bufferKey(event.key, replayKey) || handleKey(event, false)) event.preventDefault();
});
$("search").oninput = () => page.state.rows.some((row) => getSearchLabel(row) === $("search").value) && searchStudent();
$("hide-names").onchange = () => {
  localStorage.setItem(HIDE_NAMES_STORAGE_KEY, $("hide-names").checked);
  navigate(page.state.question, page.entry.handle);
};
$("dismiss").onclick = () => {
  $("notices").hidden = true;
  $("score").focus();
  enqueueAction(() => sendRequest("/dismiss", {}, {}));
};
$("form").onsubmit = (event) => {
  event.preventDefault();
  if (!isBusy()) enqueueAction(saveAndAdvance);
};
for (const button of document.querySelectorAll(".verdict")) button.onclick = () => isBusy() || setVerdict(button.value);
addEventListener("statechange", render);
addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
setInterval(pollState, POLL_INTERVAL_MS);

$("hide-names").checked = JSON.parse(localStorage.getItem(HIDE_NAMES_STORAGE_KEY)) ?? $("hide-names").defaultChecked;
const fragment = new URLSearchParams(location.hash.slice(1));
navigate(fragment.get("question") ?? "", fragment.get("handle"));
