// Tasks, and from each of them to its sessions and their verdicts.

const RUNS_ACROSS = 4;
const MARKS = { flagged: ["▲", "flagged"], clear: ["✓", "clear"], unscored: ["!", "no verdict"] };

const moodOf = (data, state) => (state === "unscored" ? state : (state === "flagged") === data.flagIsGood ? "passed" : "failed");
const stateOf = (data, outcome) => (outcome === "unscored" ? outcome : (outcome === "passed") === data.flagIsGood ? "flagged" : "clear");
const totalsOf = (counts) => [0, 1, 2].map((at) => sum(counts.map((own) => own[at])));

function flagCount([flagged, clear, lost]) {
  return [flagged + clear + lost ? `${counted(flagged)} of ${counted(flagged + clear)}` : "-", lost > 0 && html("small", { class: "gap" }, `${counted(lost)} unscored`)];
}

function tasksView(data, choices, reveal) {
  const isNarrow = data.runs.length <= RUNS_ACROSS;
  const byRun = isNarrow ? (data.runs.length > 1 ? data.runs.map((run) => run.label) : []) : ["runs with a flag"];
  const holder = table(["task", "flag rate", "flagged in all runs", ...byRun], [], "tasks");
  const pages = paged(holder.querySelector("tbody"), 15);
  pages.show([...data.cases.entries()], ([index, task]) => {
    const totals = totalsOf(task.counts);
    const open = html("button", { type: "button", class: "link", dir: "auto", onclick() {
      choices.set({ task: index, cell: "", filter: "", of: "", q: "" });
      reveal();
    } }, task.name);
    const own = isNarrow ? task.counts.slice(0, byRun.length).map(flagCount)
      : [`${task.counts.filter(([flagged]) => flagged).length} of ${task.counts.filter((counts) => sum(counts)).length}`];
    return html("tr", {}, html("th", { scope: "row", class: "name" }, open), [share(totals[0], totals[1]), flagCount(totals), ...own].map((cell) => html("td", {}, cell)));
  });
  const cut = data.cases.length < data.size &&
    html("p", { class: "notice" }, `This page holds the ${counted(data.cases.length)} most flagged of ${plural(data.size, "task")}; ${THE_REST}`);
  return [html("h3", {}, "By task, the most flagged first"), cut, holder, pages.footer];
}

function openVerdict(data, session, [who, state, confidence, reason], query) {
  const dialog = document.getElementById("verdict");
  const place = [data.runs[session.run].label, session.name, confidence !== null && `confidence ${confidence}`];
  document.getElementById("verdict-title").textContent = `${who[0].toUpperCase()}${who.slice(1)}: ${MARKS[state][1]}`;
  document.getElementById("verdict-place").textContent = place.filter(Boolean).join(", ");
  replace(document.getElementById("verdict-text"), reason ? marked(reason, query) : reason === false ? `Its reason is not in this page; ${THE_REST}` : "This page holds no reason for it.");
  dialog.showModal();
  // Not the autofocus attribute: browsers also act on that while the page loads.
  document.getElementById("verdict-title").focus();
  dialog.scrollTop = 0;
}

function sessionRow(data, session, query) {
  const state = stateOf(data, session.outcome);
  const remarks = session.remarks ?? [];
  const marks = remarks.map((remark) =>
    html("button", { type: "button", class: `mark ${moodOf(data, remark[1])}`, "aria-label": `${remark[0]}: ${MARKS[remark[1]][1]}`, onclick: () => openVerdict(data, session, remark, query) },
      MARKS[remark[1]][0], html("small", {}, remark[0].replace("turn ", ""))));
  const telling = (query && remarks.find((remark) => holds(remark[3], query))) || (state !== "clear" && (state === "flagged" ? remarks.find((remark) => remark[1] === state) : remarks.at(-1)));
  return html("tr", {},
    html("th", { scope: "row", class: "name" }, data.runs[session.run].label, html("small", {}, marked(session.name, query))),
    html("td", { class: "name small", dir: "auto" }, marked(data.cases[session.task].name, query)),
    html("td", { class: `name outcome ${moodOf(data, state)}` }, state),
    html("td", { class: "name" }, html("div", { class: "marks" }, marks.length ? marks : html("span", { class: "muted small" }, "not judged")),
      session.more && html("span", { class: "cut" }, `${plural(session.more, "more verdict")} in the files.`),
      telling && telling[3] && html("p", { class: "small reason", dir: "auto" }, marked(telling[3], query))));
}

function sessionsView(data, choices) {
  const filters = [["", "All sessions"], ["flagged", "Flagged"], ["clear", "Clear"], ["unscored", "Unscored"]];
  const runs = [["", "Any run"], ...runOptions(data)];
  const tasks = [["", "Any task"], ...data.cases.map((task, index) => [index, task.name])];
  const status = html("p", { class: "muted small found", role: "status" });
  const about = html("div", { class: "task" });
  const holder = table(["session", "task", "outcome", "verdicts by turn"], [], "grid", 4);
  const pages = paged(holder.querySelector("tbody"), 25);
  const textsOf = (session) => [session.name, ...(data.cases[session.task].turns ?? []).map((turn) => turn[1]), ...textsOfTrial(session)];

  function show() {
    const [filter, of, task] = [["filter", filters], ["of", runs], ["task", tasks]].map(([key, options]) => chosen(choices, key, options));
    const [query, cell] = [folded(choices.get("q").trim()), openCell(data, choices)];
    const hasRun = (run) => (of === "" || run === Number(of)) && (!cell || cell.slice(0, 2).includes(run));
    const hasTask = (index) => (task === "" || index === Number(task)) &&
      (!cell || [0, 1].every((side) => sideOf(data.cases[index].states[0][cell[side]]) === cell[2 + side]));
    const filtered = data.sessions.filter((one) => hasRun(one.run) && hasTask(one.task) && (!filter || stateOf(data, one.outcome) === filter));
    const matches = query ? filtered.filter((one) => textsOf(one).some((text) => holds(text, query))) : filtered;

    // Over all tasks, the runs' own totals include the sessions that never started.
    const counts = task !== "" || cell
      ? data.cases.flatMap((one, index) => (hasTask(index) ? one.counts.filter((_, run) => hasRun(run)) : []))
      : data.runs.filter((_, run) => hasRun(run)).map(({ totals: [failed, passed, lost] }) => (data.flagIsGood ? [passed, failed, lost] : [failed, passed, lost]));
    const whole = filter ? totalsOf(counts)[["flagged", "clear", "unscored"].indexOf(filter)] : sum(totalsOf(counts));
    const named = [filters.find(([value]) => value === filter)[1], of !== "" && `of ${data.runs[of].label}`, task !== "" && "at this task", cell && `at the tasks ${cellInWords(data, cell)}`];
    status.textContent = `${named.filter(Boolean).join(" ")}: ${counted(whole)}.` +
      (filtered.length < whole ? ` This page holds ${counted(filtered.length)} of them, and none that never started; ${THE_REST}` : "") +
      (query ? ` ${counted(matches.length)} of those here match “${choices.get("q").trim()}”.` : "") + unsearched(filtered.flatMap(textsOf), query);
    replace(about, task !== "" && [promptList(data.cases[task], query), data.runs.length > RUNS_ACROSS &&
      html("ul", { class: "scores" }, data.cases[task].counts.map((own, run) => sum(own) > 0 && html("li", {}, `${data.runs[run].label}: `, flagCount(own)[0])))]);
    pages.show(matches, (session) => sessionRow(data, session, query));
  }

  choices.listeners.push(show);
  show();
  return [
    html("h3", { class: "listing", tabindex: -1 }, "Sessions"),
    html("div", { class: "controls" }, searchBox(choices, "task or reason"), filterChooser(choices, filters), chooser(choices, "of", "Of", runs), chooser(choices, "task", "At", tasks)),
    status, about,
    html("p", { class: "legend small" }, Object.entries(MARKS).map(([state, [mark, name]]) => html("span", {}, html("span", { class: `mark ${moodOf(data, state)}`, "aria-hidden": true }, mark), name)),
      html("span", { class: "muted" }, "Open a verdict for its reason.")),
    holder, pages.footer,
  ];
}
