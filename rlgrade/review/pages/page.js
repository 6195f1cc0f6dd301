// The state and helpers that all modules of the review page share.
export const $ = (id) => document.getElementById(id);
export const token = new URLSearchParams(location.search).get("token") ?? "";

export const page = {
  state: null, // The response of /state: all questions' progress, and the current one's rows and shared comments.
  entry: null, // The response of /submission for the displayed submission, with its `question` and `handle`.
};

export const getQuestion = () => page.state.questions.find(({ key }) => key === page.state.question);
export const isFlag = () => page.entry.question.startsWith("flag/");
export const formatScore = ({ verdict, score }) => verdict || String(score ?? "");

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Shows `text` in the element `id`, or hides the element if `text` is empty.
export function setMessage(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

export function parsePoints(text) {
  if (!/^(\d{1,9}([.,]\d*)?|[.,]\d+)$/.test(text)) throw new Error(`“${text}” is not a score.`);
  return Number(text.replace(",", "."));
}

// Sends a GET request, or a POST request if there is a `body`, and returns the parsed response.
export async function sendRequest(path, query, body) {
  const parameters = new URLSearchParams({ ...query, ...($("hide-names").checked && { hide_names: 1 }) });
  const options = { headers: { "X-Token": token }, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`${path}?${parameters}`, options).catch(() => {
    throw new Error("`grade review` has stopped. Start it again and open its new URL: saved scores are kept.");
  });
  const result = await response.json();
  if (result.error) throw new Error(result.error);
  return result;
}
