// Runs asynchronous actions one at a time. Keys that are pressed meanwhile are buffered, and replayed in order.
import { $, setMessage } from "./page.js";

const PAUSED_MESSAGE = "What you typed after that was discarded. Press Esc to continue.";
let queue = Promise.resolve();
let actionCount = 0;
let bufferedKeys = [];
let isPaused = false;

export const isBusy = () => actionCount > 0;

export function enqueueAction(action) {
  updateActionCount(1);
  queue = queue.then(action).catch(handleError).finally(() => {
    updateActionCount(-1);
    while (bufferedKeys.length && !isBusy()) bufferedKeys.shift()();
  });
}

// Returns whether `key` must not take effect now. If an action is running, `replayKey` is called after it.
export function bufferKey(key, replayKey) {
  if (key === "Escape") isPaused = false;
  if (isBusy()) bufferedKeys.push(replayKey);
  return isPaused || isBusy();
}

// The buffered keys were meant for the next student, and so are those that follow, so input is paused.
function handleError(error) {
  isPaused = bufferedKeys.length > 0;
  bufferedKeys = [];
  setMessage("error", isPaused ? `${error.message}\n${PAUSED_MESSAGE}` : error.message);
}

function updateActionCount(change) {
  actionCount += change;
  $("form").ariaBusy = String(isBusy());
  $("score").readOnly = $("comment").readOnly = isBusy();
}

addEventListener("pointerdown", () => (isPaused = false));
addEventListener("beforeunload", (event) => bufferedKeys.length && event.preventDefault());
