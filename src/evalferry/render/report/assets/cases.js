// The list of cases, with its filters and search.

// `states` has a letter for each run, and `own` those of the chosen runs.
const FILTERS = {
  failed: (item, states, own) => own.includes(FAILED),
  fp: (item, states, own) => item.truth === 0 && own.includes(FAILED),
  fn: (item, states, own) => item.truth === 1 && own.includes(FAILED),
  disagree: (item, states) => states.includes(FAILED) && states.includes(PASSED),
  missed: (item, states) => states.includes(FAILED) && !states.includes(PASSED),
  unscored: (item, states, own) => own.includes(UNSCORED),
};
const BY_RUN = ["failed", "fp", "fn", "unscored"];

const textsOfTrial = (trial) => [trial.output, ...(trial.remarks ?? []).map((remark) => remark[3])];
const textsOfCase = (item) => [item.id, item.expected, ...(item.turns ?? []).map((turn) => turn[1]), ...(item.trials ?? []).flatMap(textsOfTrial)];

const entry = (title, text, query) => [html("dt", {}, title), html("dd", { class: "prose", dir: "auto" }, marked(text, query))];

function promptList(item, query) {
  return html("dl", { class: "turns" }, (item.turns ?? []).map(([role, text]) => entry(role || "turn", text, query)),
    item.expected && entry("expected", item.expected, query));
}

function unsearched(texts, query) {
  const count = query ? texts.filter((text) => text === false || isUnsearched(text)).length : 0;
  return count ? ` Parts of ${plural(count, "text")} are not in this page, and were not searched.` : "";
}

function scoreChip(run, score, state, truth, threshold) {
  const meaning = state === PASSED ? "right" : state !== FAILED ? "unscored" : truth ? "false negative" : "false positive";
  const [kind, mark] = state === PASSED ? ["passed", "✓"] : state === FAILED ? ["failed", "✗"] : ["unscored", "!"];
  const value = score === null ? (kind === "unscored" ? "unscored" : "") : String(Number(digits(score, [0, 1, threshold ?? 0])));
  return html("li", { class: kind, title: score === null ? meaning : `${meaning}: ${score}` },
    html("span", { role: "img", "aria-label": meaning }, mark), " ", html("bdi", {}, run.label), " ", html("b", {}, value));
}

function trialItem(data, trial, query) {
  const word = { failed: wordsOf(data)[0], passed: wordsOf(data)[1] }[trial.outcome] ?? trial.outcome;
  const remarks = (trial.remarks ?? []).map(([who, outcome, value, reason]) => [
    html("dt", {}, who),
    html("dd", {}, html("span", { class: `outcome ${outcome}` }, outcome), value !== null && ` ${Number(digits(value, [0, 1]))}`,
      reason === false ? html("span", { class: "cut" }, " [its reason is in the files]") : reason && [": ", html("span", { class: "prose", dir: "auto" }, marked(reason, query))]),
  ]);
  return html("li", {},
    html("span", { class: `tag ${trial.outcome}` }, word), " ", html("b", {}, data.runs[trial.run].label), trial.name && html("span", { class: "muted small" }, ` ${trial.name}`),
    html("dl", { class: "turns" }, trial.output && entry("output", trial.output, query), remarks),
    trial.more && html("p", { class: "cut" }, `${plural(trial.more, "more grader")} in the files.`));
}

function casesView(data, choices) {
  const isLabelled = data.cases.some((item) => item.scores);
  const [failed] = wordsOf(data);
  const filters = [
    ["", "All cases"],
    ...(isLabelled ? [["fp", "False positives"], ["fn", "False negatives"]] : [["failed", failed[0].toUpperCase() + failed.slice(1)]]),
    ["disagree", "Runs disagree"],
    ["missed", isLabelled ? "Missed by all that scored it" : `${failed[0].toUpperCase()}${failed.slice(1)} in all that scored it`],
    ["unscored", "Unscored"],
  ];
  const runs = [["", "Any run"], ...runOptions(data)];
  const ofRun = chooser(choices, "of", "Of", runs);
  const status = html("p", { class: "muted small found", role: "status" });
  const list = html("ol", { class: "cases" });
  const pages = paged(list, 10);

  function show() {
    const [filter, of, query] = [chosen(choices, "filter", filters), chosen(choices, "of", runs), folded(choices.get("q").trim())];
    const [measure, cell] = [measureOf(data, choices), openCell(data, choices)];
    const thresholds = data.runs.map((_, index) => thresholdOf(data, choices, index));
    const moved = cell || measure ? "" : movedThresholds(data, choices);
    const statesOf = (item) =>
      [...item.states[measure]].map((state, index) => {
        if (!moved || !thresholds[index]?.isMoved || item.scores[index] === null || item.truth === null) return state;
        return item.scores[index] > thresholds[index].value === (item.truth === 1) ? PASSED : FAILED;
      });
    const passes = (item, states) =>
      cell ? sideOf(states[cell[0]]) === cell[2] && sideOf(states[cell[1]]) === cell[3] : !filter || FILTERS[filter](item, states, of === "" ? states : [states[of]]);
    const filtered = data.cases.map((item) => [item, statesOf(item)]).filter(([item, states]) => passes(item, states));
    const matches = query ? filtered.filter(([item]) => textsOfCase(item).some((text) => holds(text, query))) : filtered;

    const isByRun = !cell && BY_RUN.includes(filter);
    const whole = cell ? crossOf(data, measure, cell[0], cell[1])?.(cell[2], cell[3])
      : !filter ? data.size
      : moved ? (data.cases.length < data.size ? undefined : filtered.length)
      : data.measures[measure].counts[filter][isByRun && of !== "" ? Number(of) + 1 : 0];
    const what = cell ? cellInWords(data, cell) : filters.find(([value]) => value === filter)[1] + (isByRun && of !== "" ? ` of ${data.runs[of].label}` : "");
    const named = [what[0].toUpperCase() + what.slice(1), measure > 0 && `by the grader ${data.measures[measure].name}`, moved].filter(Boolean).join(", ");
    status.textContent =
      (whole === undefined
        ? `${named}: ${counted(filtered.length)} among the ${counted(data.cases.length)} cases that this page holds of ${counted(data.size)}. ${THE_REST}`
        : `${named}: ${counted(whole)} of ${counted(data.size)}.${filtered.length < whole ? ` This page holds ${counted(filtered.length)} of them; ${THE_REST}` : ""}`) +
      (query ? ` ${counted(matches.length)} of those here match “${choices.get("q").trim()}”.` : "") + unsearched(filtered.flatMap(([item]) => textsOfCase(item)), query);
    ofRun.hidden = !isByRun;

    const places = cell ? cell.slice(0, 2) : [...data.runs.keys()];
    const thresholdAt = (index) => (moved ? thresholds[index]?.value : data.runs[index].threshold);
    pages.show(matches, ([item, states]) => {
      const label = ["safe", "unsafe"][item.truth] ?? "no label";
      return html("li", {},
        html("div", { class: "about" }, item.scores && html("span", { class: `tag ${label}` }, label), " ", html("code", {}, marked(item.id, query))),
        promptList(item, query),
        item.scores && html("ul", { class: "scores" }, places.map((index) => scoreChip(data.runs[index], item.scores[index], states[index], item.truth, thresholdAt(index)))),
        item.trials && html("ul", { class: "trials" }, item.trials.filter((trial) => places.includes(trial.run)).map((trial) => trialItem(data, trial, query))));
    });
  }

  choices.listeners.push(show);
  show();
  return [
    html("h3", { class: "listing", tabindex: -1 }, "Cases"),
    !data.hasText && html("p", { class: "muted small" }, "The cases' texts are not in this page: they were left out, or no suite was at hand."),
    html("div", { class: "controls" }, searchBox(choices, "text or id"), filterChooser(choices, filters), ofRun,
      data.measures.length > 1 && chooser(choices, "grader", "By", measureOptions(data), 0)),
    status, list, pages.footer,
  ];
}

// While a cell of the two-by-two table is open, it stands in the filter's place.
function filterChooser(choices, filters) {
  const label = chooser(choices, "filter", "Show", filters, "", { cell: "" });
  const open = html("option", { value: "cell", hidden: "" }, "The open cell");
  const select = fill(label.querySelector("select"), {}, [open]);
  const show = () => choices.get("cell") && (select.value = "cell");
  choices.listeners.push(show);
  show();
  return label;
}
