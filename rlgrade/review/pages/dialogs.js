// The dialogs that show all submitted files, and an enlarged figure.
import { enqueueAction } from "./actions.js";
import { $, page, sendRequest } from "./page.js";

export function showAllFiles() {
  enqueueAction(async () => {
    const { html } = await sendRequest("/files", { question: page.entry.question, handle: page.entry.handle });
    $("files-title").textContent = $("student").textContent;
    $("files").innerHTML = html;
    $("files-dialog").showModal();
    $("files").focus();
    $("files").scrollTop = 0;
  });
}

export function zoomFirstVisibleImage() {
  const images = [...($("files-dialog").open ? $("files") : $("submission")).querySelectorAll("img")];
  const visibleImage = images.find((image) => image.getBoundingClientRect().bottom > 100);
  if (visibleImage) zoomImage(visibleImage);
}

function zoomImage(image) {
  $("zoomed-image").src = image.src;
  $("zoomed-image").style.width = `${Math.max(image.naturalWidth, 2 * image.clientWidth)}px`;
  $("zoom-dialog").showModal();
  $("zoom-dialog").scrollTo(0, 0);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".submission img")) zoomImage(target);
  else if (target.closest("#zoom-dialog, .close")) target.closest("dialog").close();
  else if (target.closest(".show-files")) showAllFiles();
  else if (target.dataset.file) $(target.dataset.file).scrollIntoView();
});
$("files-dialog").addEventListener("close", () => $("files").replaceChildren());
