// The list of shared comments, and the dialog that edits one.
import { enqueueAction, isBusy } from "./actions.js";
import { $, createElement, isFlag, page, parsePoints, sendRequest, setMessage } from "./page.js";
import { isEdited, isSelected, resetForm, toggleComment } from "./score_form.js";

let editedComment = null;

export function renderComments() {
  $("shared-comments").hidden = isFlag() && !page.state.comments.length;
  $("add-comment").hidden = isFlag();
  $("comment-list").replaceChildren(...page.state.comments.map(createRow));
  highlightSelected();
}

function createRow(comment) {
  const shortcut = comment.key ? [createElement("kbd", {}, comment.key)] : [];
  const useCount = createElement("small", {}, ` ×${comment.use_count}`);
  const label = createElement("span", { className: "label" }, comment.text, useCount);
  const effect = createElement("b", {}, comment.verdict || (comment.cost ? `−${comment.cost}` : "0"));
  const onToggle = () => isBusy() || toggleComment(comment);
  const toggleButton = createElement("button", { className: "toggle", onclick: onToggle }, ...shortcut, label, effect);
  const editButton = createElement("button", { className: "edit", onclick: () => openEditor(comment) }, "Edit");
  return createElement("li", {}, toggleButton, editButton);
}

function highlightSelected() {
  document.querySelectorAll("#comment-list .toggle").forEach((button, index) => {
    const comment = page.state.comments[index];
    button.ariaPressed = String(Boolean(comment) && isSelected(comment));
  });
}

function openEditor(comment) {
  if (isEdited()) return setMessage("error", "Save this score first, or undo it with Esc.");
  editedComment = comment;
  const scoreCount = `${comment.use_count} score${comment.use_count === 1 ? "" : "s"}`;
  $("comment-text").value = comment.text;
  $("comment-cost").value = comment.cost;
  $("comment-cost").parentElement.hidden = isFlag();
  $("remove-comment").hidden = !comment.item;
  $("save-comment").textContent = comment.use_count ? `Save, and change ${scoreCount}` : "Save";
  setMessage("comment-error", "");
  $("comment-dialog").showModal();
}

function saveComment({ removed }) {
  enqueueAction(async () => {
    const { question, handle } = page.entry;
    try {
      const cost = removed ? 0 : parsePoints($("comment-cost").value.trim().replace(/^[-−]/, ""));
      const text = $("comment-text").value;
      await sendRequest("/comment", {}, { question, item: editedComment.item, text, cost, removed });
    } catch (error) {
      return setMessage("comment-error", error.message);
    }
    $("comment-dialog").close();
    page.state = await sendRequest("/state", { question });
    page.entry.score = page.state.rows.find((row) => row.handle === handle).score;
    dispatchEvent(new Event("statechange"));
    resetForm(page.entry.score);
  });
}

$("form").addEventListener("input", highlightSelected);
$("add-comment").onclick = () => openEditor({ item: "", text: "", cost: 0, use_count: 0 });
$("remove-comment").onclick = () => saveComment({ removed: true });
$("comment-dialog").onsubmit = (event) => {
  event.preventDefault();
  saveComment({ removed: false });
};
