// Which view is shown. A table's data are read, and its cases drawn, only when it is first opened.

const ONE_PAGE_UP_TO = 3;
const views = [...document.querySelectorAll(".view")];
const menu = document.getElementById("menu");

function explore(root) {
  const data = JSON.parse(document.getElementById(`data-${root.dataset.place}`).textContent);
  const choices = choicesOf(root.dataset.place);
  const reveal = () => {
    root.querySelector(".listing").focus({ preventScroll: true });
    root.querySelector(".listing").scrollIntoView();
  };
  const parts = data.sessions ? [slicesView, tasksView, pairsView, sessionsView] : [slicesView, thresholdsView, pairsView, casesView];
  replace(root, parts.map((part) => part(data, choices, reveal)));
  choices.listeners.push(() => {
    const box = root.querySelector("[type=search]");
    if (box.value !== choices.get("q")) box.value = choices.get("q");
  });
}

function showView(isAsked) {
  const isSmall = document.querySelectorAll(".explorer").length <= ONE_PAGE_UP_TO;
  const asked = views.find((view) => view.id === address().get("view"));
  const isAll = isSmall || address().get("view") === "all";
  for (const view of views) {
    view.hidden = !isAll && view !== (asked ?? views[0]);
    const root = view.querySelector(".explorer");
    if (root && !view.hidden) explore(root);
  }
  menu.value = asked?.id ?? (isAll ? "all" : "overview");
  if (!asked || asked === views[0]) window.scrollTo(0, 0);
  else asked.scrollIntoView();
  if (isAsked && document.activeElement !== menu) (asked ?? views[0]).querySelector("h2").focus({ preventScroll: true });
}

function go(view) {
  const all = address();
  all.set("view", view);
  if (location.hash === `#${all}`) showView(true);
  else location.hash = all;
}

menu.addEventListener("change", () => go(menu.value));
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#view="]');
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(link.hash.slice("#view=".length));
  }
});
window.addEventListener("hashchange", () => showView(true));

let unfolded = [];
window.addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = true;
});
window.addEventListener("afterprint", () => unfolded.forEach((details) => (details.open = false)));

showView(false);
