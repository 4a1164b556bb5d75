// Slices, sorted by how far apart the runs are. A slice opens its cases.

const sliceKeys = (data) => [...new Set(data.slices.map((slice) => slice.key))];
const sliceChoice = (key) => `in-${encodeURIComponent(key)}`;
const isInSlices = (item, numbers) => numbers.every((number) => item.slices?.includes(number));
const sliceInWords = (slice) => `${slice.key} = ${slice.value}`;

function sliceOptions(data, key) {
  return [["", "Any"], ...data.slices.flatMap((slice, number) => (slice.key === key ? [[number, slice.value]] : []))];
}

// The numbers of the slices that the list is narrowed to: at most one for each key.
function chosenSlices(data, choices) {
  return sliceKeys(data).map((key) => chosen(choices, sliceChoice(key), sliceOptions(data, key))).filter(Boolean).map(Number);
}

const sliceChoosers = (data, choices) => sliceKeys(data).map((key) => chooser(choices, sliceChoice(key), key, sliceOptions(data, key)));

// Each gives a row's place in the order: the lowest comes first, and a row without a figure last.
const SLICE_ORDERS = {
  gap: (row) => (row.gap === null ? Infinity : -row.gap),
  worst: (row) => (!row.ends ? Infinity : row.metric.lowerIsBetter ? 1 - row.ends.worst.value : row.ends.worst.value),
  name: (row) => row.number,
};

function slicesView(data, choices, reveal) {
  if (!data.slices.length) return [];
  const isRace = data.runs.length > 1;
  const keys = sliceKeys(data).map((key) => [key, key]);
  const metrics = [["", "Default"], ...Object.entries(data.sliceMetrics).map(([name, { title }]) => [name, title])];
  const orders = [...(isRace ? [["gap", "Widest gap"]] : []), ["worst", "Worst value"], ["name", "Name"]];
  const holder = table(isRace ? ["slice", "gap", "best run", "worst run"] : ["slice", "value"], [], "slices");
  const pages = paged(holder.querySelector("tbody"), 10, choices, "slices-shown");

  function rowOf(number) {
    const slice = data.slices[number];
    const name = chosen(choices, "slice-metric", metrics) || slice.usual;
    const ends = slice.ends[name];
    const gap = ends?.runs > 1 ? Math.abs(ends.best.value - ends.worst.value) : null;
    return { number, slice, ends, gap, metric: data.sliceMetrics[name] };
  }

  function draw(number) {
    const { slice, ends, gap, metric } = rowOf(number);
    const open = html("button", { type: "button", class: "link", dir: "auto", onclick() {
      choices.set({ ...noFilters(data), [sliceChoice(slice.key)]: number });
      reveal();
    } }, slice.value);
    const about = [plural(slice.size, data.sessions ? "task" : data.unit), metric?.title].filter(Boolean).join(", ");
    const name = [open, html("small", {}, about), ends?.hasUnscored && html("small", { class: "gap" }, "some are unscored")];
    const end = (one) => (one ? [one.value.toFixed(3), isRace && html("small", {}, one.run, one.ties > 0 && ` and ${one.ties} more`)] : "n/a");
    const cells = isRace ? [gap?.toFixed(3) ?? "n/a", end(ends?.best), end(ends?.worst)] : [end(ends?.best)];
    return html("tr", {}, html("th", { scope: "row", class: "name" }, name), cells.map((cell) => html("td", {}, cell)));
  }

  function show() {
    const key = chosen(choices, "slice-key", keys, keys[0][0]);
    const place = SLICE_ORDERS[chosen(choices, "slice-order", orders, orders[0][0])];
    const rows = [...data.slices.keys()].map(rowOf).filter((row) => row.slice.key === key);
    rows.sort((one, other) => place(one) - place(other) || one.number - other.number);
    pages.show(rows.map((row) => row.number), draw);
  }

  choices.listeners.push(show);
  show();
  return [
    html("h3", {}, isRace ? "Where the slices differ" : "The weakest slices"),
    html("p", { class: "muted small" }, `Open a slice for its ${data.sessions ? "sessions" : "cases"}. The figures are as compared. `,
      isRace && "The gap lies between the best run and the worst. It is not a test: a small slice can have a wide gap by chance."),
    html("div", { class: "controls" },
      keys.length > 1 && chooser(choices, "slice-key", "By", keys, keys[0][0]),
      chooser(choices, "slice-order", "Sort", orders, orders[0][0]),
      chooser(choices, "slice-metric", "Metric", metrics)),
    holder, pages.footer,
  ];
}
