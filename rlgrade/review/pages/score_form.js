// The score and comment fields, and the interpretation of what is typed into them.
import { $, formatScore, isFlag, page, parsePoints } from "./page.js";

// Letters in the score field are shortcuts for shared comments, unless they turn out to start a sentence.
let shortcutLetters = "";
let fieldsBeforeShortcuts = null;
let isScoreTyped = false;

const getFields = () => ({ value: $("score").value.trim(), comment: $("comment").value.trim() });
const wrapInNewlines = (text) => `\n${text}\n`;
export const isSelected = ({ text }) => wrapInNewlines(getFields().comment).includes(wrapInNewlines(text));
export const isUntouched = () => !isScoreTyped && !shortcutLetters;

export function isEdited() {
  const { value, comment } = getFields();
  return Boolean(page.entry) && (value !== formatScore(page.entry.score) || comment !== page.entry.score.comment);
}

function setFields({ value, comment }) {
  $("score").value = value;
  $("comment").value = comment;
  $("score").focus({ preventScroll: true });
  $("score").select();
  isScoreTyped = false;
  $("form").dispatchEvent(new Event("input"));
}

export function resetForm(score) {
  shortcutLetters = "";
  setFields({ value: formatScore(score), comment: score.comment });
}

// Returns the form as a serialized ManualScore, whose `basis` is the content hash.
export function parseForm() {
  const { value, comment } = getFields();
  const emptyScore = { item: "", verdict: "", score: null, comment, basis: page.entry.content_hash };
  if (!value) return emptyScore;
  if (!isFlag()) return { ...emptyScore, score: parsePoints(value) };
  if (!["cleared", "confirmed"].includes(value)) throw new Error("Press y to confirm or n to clear.");
  return { ...emptyScore, verdict: value };
}

// Focuses the comment and appends `text` on a new line, so that a shared comment keeps its own lines.
export function continueInComment(text) {
  shortcutLetters = "";
  const { comment } = getFields();
  $("comment").value = comment ? `${comment}\n${text}` : text;
  $("comment").focus({ preventScroll: true });
  $("comment").setSelectionRange($("comment").value.length, $("comment").value.length);
}

export function toggleComment(sharedComment) {
  let { comment } = getFields();
  if (isSelected(sharedComment)) comment = wrapInNewlines(comment).replace(wrapInNewlines(sharedComment.text), "\n");
  else comment += `\n${sharedComment.text}`;
  $("comment").value = comment = comment.trim();
  const selected = page.state.comments.filter(isSelected);
  const points = Math.max(0, page.entry.max_score - selected.reduce((sum, { cost }) => sum + cost, 0));
  const value = selected.length ? selected.at(-1).verdict || String(Number(points.toFixed(4))) : "";
  setFields({ value, comment });
}

export function setVerdict(verdict) {
  $("score").value = verdict;
  continueInComment("");
}

// Handles a `character` that was typed outside the comment. Returns false if it belongs in the score field.
export function handleCharacter(character) {
  if (isScoreTyped) return false;
  if (!isFlag() && (/\d/.test(character) || (!shortcutLetters && /[.,-]/.test(character)))) {
    shortcutLetters = "";
    $("score").focus({ preventScroll: true });
    $("score").select();
    return false;
  }
  if (!shortcutLetters) fieldsBeforeShortcuts = getFields();
  const sharedComment = page.state.comments.find(({ key }) => key === character);
  if (!shortcutLetters && isFlag() && "yn".includes(character)) {
    setVerdict(character === "y" ? "confirmed" : "cleared");
  } else if (!shortcutLetters && !isFlag() && character === "m") {
    shortcutLetters = "m";
    setFields({ ...getFields(), value: String(page.entry.max_score) });
  } else if (sharedComment && shortcutLetters !== "m" && !shortcutLetters.includes(character)) {
    shortcutLetters += character;
    toggleComment(sharedComment);
  } else if (/\p{Lu}/u.test(character) || (shortcutLetters === "m" && character === " ")) {
    continueInComment(character.trim());
  } else {
    const sentence = shortcutLetters + character;
    setFields(fieldsBeforeShortcuts);
    continueInComment(sentence);
  }
  return true;
}

// Whatever follows a score and a space is the comment, whether it was typed, pasted or dictated.
$("score").addEventListener("input", () => {
  const [, value, comment] = $("score").value.match(/^\s*(\S+?)[.,;:]?\s+(.*)$/) ?? [];
  isScoreTyped = $("score").value !== "";
  if (!value) return;
  $("score").value = value;
  continueInComment(comment);
});
$("comment").addEventListener("focus", () => (shortcutLetters = ""));
