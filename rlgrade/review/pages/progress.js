// Renders everything around the submission: the questions, the class grid, the total and the notices.
import { renderComments } from "./comments.js";
import { $, createElement, formatScore, getQuestion, page, setMessage } from "./page.js";

const STATE_LABELS = { due: "to do", changed: "changed since it was scored", automatic: "scored automatically" };
let renderedJson = "";

export const getRowIndex = () => page.state.rows.findIndex((row) => row.handle === page.entry.handle);
export const getSearchLabel = ({ label, identifiers }) => (identifiers.length ? `${label} (${identifiers[0]})` : label);

// `navigate` opens a question by its key, and optionally a submission by its handle.
export function renderProgress(navigate) {
  const { state, entry } = page;
  setMessage("sync-error", state.sync_error);
  const json = JSON.stringify([state, entry.handle, entry.score]);
  if (json === renderedJson) return;
  renderedJson = json;
  $("notices").hidden = !state.notices.length;
  $("notices").querySelector("ul").replaceChildren(...state.notices.map((text) => createElement("li", {}, text)));
  for (const section of document.querySelectorAll("nav section")) {
    const questions = state.questions.filter(({ kind }) => kind === section.dataset.kind);
    section.lastChild.replaceChildren(...questions.map((question) => createQuestionLink(question, navigate)));
  }
  $("class-grid").replaceChildren(...state.rows.map((row) => createGridCell(row, navigate)));
  const options = state.rows.map((row) => createElement("option", { value: getSearchLabel(row) }));
  $("student-names").replaceChildren(...options);
  const { title, kind, pending_count: pendingCount, done_count: doneCount } = getQuestion();
  const row = state.rows[getRowIndex()];
  $("question").textContent = kind === "flag" ? `Flag: ${title}` : title;
  $("student").textContent = row?.label ?? "";
  $("total").textContent = row ? `Total ${row.total}` : "";
  const doneText = kind === "override" ? `${doneCount} overridden` : "all done";
  const status = pendingCount ? `${pendingCount} to do` : doneText;
  $("progress").textContent = `${getRowIndex() + 1} of ${state.rows.length} · ${status}`;
  $("changed").hidden = !(formatScore(entry.score) && entry.score.basis && entry.score.basis !== entry.content_hash);
  renderComments();
}

function createQuestionLink({ key, title, pending_count: pendingCount, done_count: doneCount }, navigate) {
  const properties = { onclick: () => navigate(key), ariaCurrent: key === page.state.question ? "true" : null };
  const button = createElement("button", properties, createElement("span", { className: "label" }, title));
  const className = `badge ${pendingCount ? "pending" : "passed"}`;
  if (pendingCount || doneCount) button.append(createElement("span", { className }, pendingCount || "✓"));
  return createElement("li", {}, button);
}

function createGridCell(row, navigate) {
  return createElement("button", {
    className: row.state,
    tabIndex: -1,
    title: `${row.label}: ${row.state === "done" ? formatScore(row.score) : STATE_LABELS[row.state]}`,
    ariaCurrent: row.handle === page.entry.handle ? "true" : null,
    onclick: () => navigate(page.state.question, row.handle),
  });
}
