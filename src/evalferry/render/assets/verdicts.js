// A verdict in a grid of sessions opens its reason.

document.addEventListener("click", (event) => {
  const dialog = document.getElementById("verdict");
  const button = event.target.closest(".grid button");
  if (!button) return;
  const { confidence, text } = button.dataset;
  const place = button.closest("tr").dataset.place;
  document.getElementById("verdict-title").textContent = button.getAttribute("aria-label");
  document.getElementById("verdict-place").textContent = confidence ? `${place}; confidence ${confidence}` : place;
  document.getElementById("verdict-text").textContent = text ?? "This page holds no reason for it.";
  dialog.showModal();
});
