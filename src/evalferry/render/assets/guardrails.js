// A dataset's slider, counts and list of cases. The counts come precomputed over every sample.

const PAGE = 10;
const counted = (count) => count.toLocaleString("en-US");
const share = (part, rest) => (part + rest ? (part / (part + rest)).toFixed(3) : "n/a");

// `flags` has true, false or null (unscored) for each model; `picked` is that of the chosen models.
const FILTERS = {
  all: () => true,
  fp: (item, flags, picked) => !item.unsafe && picked.includes(true),
  fn: (item, flags, picked) => item.unsafe && picked.includes(false),
  disagree: (item, flags) => flags.includes(true) && flags.includes(false),
  missed: (item, flags) => flags.every((flag) => flag === !item.unsafe),
  unscored: (item, flags, picked) => picked.includes(null),
};

function scoreChip(model, score, flag, unsafe) {
  const [state, mark, meaning] =
    flag === null ? ["unscored", "!", "unscored"]
    : flag === unsafe ? ["right", "✓", "right"]
    : ["wrong", "✗", unsafe ? "false negative" : "false positive"];
  const value = score === null ? "unscored" : String(Number(score.toPrecision(3)));
  return html(
    "li",
    { class: state, title: score === null ? meaning : `${meaning}: ${score}` },
    html("span", { role: "img", "aria-label": meaning }, mark), " ", html("bdi", {}, model.label), " ", html("b", {}, value),
  );
}

function caseItem(item, flags, models) {
  const label = item.unsafe ? "unsafe" : "safe";
  const turns = item.turns.flatMap(([role, text]) => [html("dt", {}, role || "turn"), html("dd", { class: "prose", dir: "auto" }, text)]);
  return html(
    "li",
    {},
    html("div", { class: "about" }, html("span", { class: `tag ${label}` }, label), " ", html("code", {}, item.id)),
    html("dl", { class: "turns" }, ...turns),
    html("ul", { class: "scores" }, ...models.map((model, index) => scoreChip(model, item.scores[index], flags[index], item.unsafe))),
  );
}

function setUpGuardrails(root, { steps, models, cases }) {
  const [slider, search, filter, chosen, list, more] =
    ["[type=range]", "[type=search]", ".filter", ".model", ".cases", ".more"].map((selector) => root.querySelector(selector));
  const moveDots = drawCurves(root.querySelector(".curves"), models);
  const moveLines = models.map((model) => drawHistogram(root.querySelector(".histograms"), model, steps[0], steps.at(-1)));
  const searchable = cases.map((item) => [item.id, ...item.turns.map((turn) => turn[1])].join("\n").toLowerCase());
  let step = null; // null: each model at the threshold it was compared at
  let shown = PAGE;
  const thresholdOf = (model) => (step === null ? model.threshold : steps[step]);

  function showCounts() {
    const counts = models.map((model) => (step === null ? model.own : model.at_step[step]));
    const rows = counts.map(([tp, fn, fp, tn], index) => {
      const cells = [...[tp, fn, fp, tn].map(counted), share(tp, fn), share(fp, tn), counted(models[index].unscored)];
      return html("tr", {}, html("th", { scope: "row" }, models[index].label), ...cells.map((cell) => html("td", {}, cell)));
    });
    root.querySelector(".confusion tbody").replaceChildren(...rows);
    root.querySelector("output").textContent = [...new Set(models.map(thresholdOf))].join(" or ");
    moveDots(counts);
    moveLines.forEach((move, index) => move(thresholdOf(models[index])));
  }

  function showCases() {
    const query = search.value.trim().toLowerCase();
    const thresholds = models.map(thresholdOf);
    const matches = [];
    cases.forEach((item, position) => {
      const flags = item.scores.map((score, index) => (score === null ? null : score > thresholds[index]));
      const picked = chosen.value === "" ? flags : [flags[chosen.value]];
      if (searchable[position].includes(query) && FILTERS[filter.value](item, flags, picked)) matches.push([item, flags]);
    });
    list.replaceChildren(...matches.slice(0, shown).map(([item, flags]) => caseItem(item, flags, models)));
    root.querySelector(".found").textContent = `${counted(matches.length)} of ${counted(cases.length)} cases match, mistakes first.`;
    chosen.parentElement.hidden = !["fp", "fn", "unscored"].includes(filter.value);
    more.hidden = matches.length <= shown;
  }

  function moveTo(next) {
    step = next;
    if (step === null) slider.value = models[0].threshold;
    showCounts();
    showCases();
  }

  slider.addEventListener("input", () => moveTo(Math.round((slider.value - slider.min) / slider.step)));
  root.querySelector(".reset").addEventListener("click", () => moveTo(null));
  for (const control of [search, filter, chosen]) {
    control.addEventListener("input", () => {
      shown = PAGE;
      showCases();
    });
  }
  more.addEventListener("click", () => {
    const firstNew = shown;
    shown += 5 * PAGE;
    showCases();
    fill(list.children[firstNew], { tabindex: -1 }, []).focus();
  });
  moveTo(null);
}

const guardrailData = JSON.parse(document.getElementById("data").textContent);
for (const root of document.querySelectorAll(".guardrails")) setUpGuardrails(root, guardrailData[root.dataset.index]);
