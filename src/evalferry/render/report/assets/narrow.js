// On a phone, a table that is too wide is stacked: each row becomes a block, and each cell shows its column's title.

const PHONE = matchMedia("screen and (max-width: 40rem)");

function stackWideTables() {
  if (!PHONE.matches) return;
  const holders = [...document.querySelectorAll(".scroll:not(.cross)")];
  for (const holder of holders.filter((one) => one.classList.contains("stacked") || one.scrollWidth > one.clientWidth)) {
    const titles = [...holder.querySelectorAll("thead th")].map((cell) => cell.textContent);
    holder.classList.add("stacked");
    for (const cell of holder.querySelectorAll("tbody tr > :not([data-title])")) cell.dataset.title = titles[cell.cellIndex] ?? "";
  }
}

new MutationObserver(stackWideTables).observe(document.querySelector("main"), { childList: true, subtree: true, attributeFilter: ["open", "hidden"] });
window.addEventListener("resize", stackWideTables);
stackWideTables();
