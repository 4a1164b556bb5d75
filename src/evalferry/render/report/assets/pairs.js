// Any two runs, two by two. A cell opens its cases.

const runOptions = (data) => data.runs.map((run, index) => [index, run.label]);
const measureOptions = (data) => data.measures.map((measure, index) => [index, measure.name || "all graders"]);
const measureOf = (data, choices) => Number(chosen(choices, "grader", measureOptions(data), 0));
const pairOf = (data, choices) => [["a", 0], ["b", 1]].map(([key, usual]) => Number(chosen(choices, key, runOptions(data), usual)));
const sideOf = (state) => (state === FAILED || state === PASSED ? Number(state) : 2);

// What failed, passed and neither are called in this table.
function wordsOf(data) {
  if (data.flagIsGood === null) return data.cases[0]?.scores ? ["wrong", "right", "unscored"] : ["failed", "passed", "unscored"];
  return data.flagIsGood ? ["not flagged", "flagged", "unscored"] : ["flagged", "clear", "unscored"];
}

// The cell that is open, as the two runs and their sides.
function openCell(data, choices) {
  const cell = choices.get("cell");
  return /^[012]{2}$/.test(cell) && data.runs.length > 1 ? [...pairOf(data, choices), ...[...cell].map(Number)] : null;
}

function crossOf(data, measure, a, b) {
  const [kept, turned] = [data.measures[measure].cross[`${a},${b}`], data.measures[measure].cross[`${b},${a}`]];
  if (kept || turned) return (one, other) => (kept ? kept[3 * one + other] : turned[3 * other + one]);
  if (data.cases.length < data.size) return null;
  return (one, other) => data.cases.filter(({ states }) => sideOf(states[measure][a]) === one && sideOf(states[measure][b]) === other).length;
}

function cellInWords(data, [a, b, one, other]) {
  return `${wordsOf(data)[one]} in ${data.runs[a].label} and ${wordsOf(data)[other]} in ${data.runs[b].label}`;
}

function pairsView(data, choices, reveal) {
  if (data.runs.length < 2) return [];
  const holder = html("div", { class: "pair" });
  const unit = data.sessions ? "task" : data.unit;
  const words = wordsOf(data);

  function counts(a, b) {
    const measure = measureOf(data, choices);
    const cross = crossOf(data, measure, a, b);
    if (!cross) return html("p", { class: "notice" }, "With so many runs, this page holds only the leading runs' pairs. Report on these two alone for theirs.");
    const sides = [0, 1, 2].some((side) => cross(2, side) || cross(side, 2)) ? [1, 0, 2] : [1, 0];
    const button = (one, other) =>
      html("button", {
        type: "button", "data-cell": `${one}${other}`, class: one + other === 1 && "differs", "aria-pressed": String(choices.get("cell") === `${one}${other}`),
        "aria-label": `${plural(cross(one, other), unit)} ${cellInWords(data, [a, b, one, other])}`,
        onclick() {
          choices.set({ cell: `${one}${other}`, filter: "", of: "", task: "", q: "" });
          reveal();
        },
      }, counted(cross(one, other)));
    const rows = sides.map((one) => [`${data.runs[a].label}: ${words[one]}`, ...sides.map((other) => button(one, other))]);
    const several = data.sessions || data.cases.some((item) => item.trials?.some((trial) => trial.name));
    const grader = measure ? `, by the grader ${data.measures[measure].name}` : "";
    return [
      table([`${unit}s`, ...sides.map((side) => `${data.runs[b].label}: ${words[side]}`)], rows, "cross"),
      html("p", { class: "muted small" }, `Of all ${plural(data.size, unit)}, as compared${grader}. `,
        several && `A ${unit} counts as ${words[0]} if any of its trials is. `,
        data.moreGraders > 0 && `${plural(data.moreGraders, "more grader")} cannot be chosen here; \`evalferry table\` has them.`),
    ];
  }

  function tests(a, b) {
    const [first, second] = data.tests[`${a},${b}`] ? [a, b] : [b, a];
    const rows = data.tests[`${first},${second}`];
    if (!rows) return html("p", { class: "muted small" }, "This page holds no test of these two; compare --format json has every pair that is tested.");
    return table([`${data.runs[second].label} against ${data.runs[first].label}`, "difference", "95% interval", "adjusted p", "finding"], rows);
  }

  function show() {
    const [a, b] = pairOf(data, choices);
    const focused = holder.contains(document.activeElement) && document.activeElement.dataset.cell;
    replace(holder, a === b ? html("p", { class: "muted" }, "Choose two different runs.") : [counts(a, b), tests(a, b)]);
    if (focused) holder.querySelector(`[data-cell="${focused}"]`)?.focus({ preventScroll: true });
  }

  const controls = [chooser(choices, "a", "Run", runOptions(data), 0, { cell: "" }), chooser(choices, "b", "and", runOptions(data), 1, { cell: "" })];
  choices.listeners.push(show);
  show();
  return [html("h3", {}, "Where two runs differ"), html("div", { class: "controls" }, controls), holder];
}
