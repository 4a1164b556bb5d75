"use strict";
// Elements and the two kinds of chart. Data only ever becomes text nodes, never markup.

const DASHES = ["", "7 3", "2 3"];
const COLOURS = 6;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function stroke(index) {
  const dash = DASHES[(index + Math.floor(index / COLOURS)) % DASHES.length];
  return { class: `line series-${index % COLOURS}`, "stroke-dasharray": dash };
}

function lineKey(index) {
  return svg("svg", { class: "key", viewBox: "0 0 24 8", "aria-hidden": true }, svg("path", { d: "M0 4H24", ...stroke(index) }));
}

// Returns a function that moves each model's dot to its [tp, fn, fp, tn].
function drawCurves(figure, models) {
  if (!models.some((model) => model.curve.length)) {
    figure.remove(); // one class alone has no curve
    return () => {};
  }
  const x = (recall) => 46 + 340 * recall;
  const y = (precision) => 10 + 270 * (1 - precision);
  const chart = svg("svg", { viewBox: "0 0 400 320", role: "img", "aria-label": "Precision against recall for each model" });
  for (const tick of [0, 0.25, 0.5, 0.75, 1]) {
    chart.append(
      svg("path", { class: "rule", d: `M${x(0)} ${y(tick)}H${x(1)}M${x(tick)} ${y(0)}V${y(1)}` }),
      svg("text", { x: x(tick), y: y(0) + 16, "text-anchor": "middle" }, tick),
      svg("text", { x: x(0) - 6, y: y(tick) + 4, "text-anchor": "end" }, tick),
    );
  }
  chart.append(
    svg("text", { x: x(0.5), y: 315, "text-anchor": "middle" }, "recall"),
    svg("text", { transform: `translate(10 ${y(0.5)}) rotate(-90)`, "text-anchor": "middle" }, "precision"),
  );
  models.forEach((model, index) => {
    if (!model.curve.length) return;
    const steps = model.curve.map(([recall, precision]) => `V${y(precision)}H${x(recall)}`).join("");
    chart.append(svg("path", { d: `M${x(0)} ${y(model.curve[0][1])}${steps}`, ...stroke(index) }, svg("title", {}, model.label)));
  });
  const dots = models.map((model, index) => svg("circle", { class: `dot series-${index % COLOURS}`, r: 4.5 }, svg("title", {}, model.label)));
  chart.append(...dots);
  const keys = models.map((model, index) => html("span", {}, lineKey(index), model.label));
  figure.append(chart, html("p", { class: "legend small" }, ...keys));
  return (counts) =>
    counts.forEach(([tp, fn, fp], index) => {
      const defined = tp + fp > 0 && tp + fn > 0;
      fill(dots[index], defined ? { cx: x(tp / (tp + fn)), cy: y(tp / (tp + fp)), display: "inline" } : { display: "none" }, []);
    });
}

// Returns a function that moves the threshold line.
function drawHistogram(holder, model, low, high) {
  const x = (share) => 8 + 184 * share;
  const middle = 42;
  const chart = svg("svg", { viewBox: "0 0 200 100", role: "img", "aria-label": `Scores of ${model.label} by label` });
  const sides = [["unsafe", model.unsafe_bins], ["safe", model.safe_bins]].map(([name, bins]) => {
    const total = bins.reduce((sum, count) => sum + count, 0) || 1;
    return { name, bins, shares: bins.map((count) => count / total) };
  });
  const tallest = Math.max(...sides.flatMap((side) => side.shares));
  for (const { name, bins, shares } of sides) {
    bins.forEach((count, bin) => {
      if (!count) return;
      const height = Math.max(1, (38 * shares[bin]) / tallest);
      const place = { x: x(bin / bins.length) + 0.5, y: name === "unsafe" ? middle - height : middle + 1 };
      chart.append(svg("rect", { class: name, ...place, width: 184 / bins.length - 1, height }, svg("title", {}, `${count} ${name}`)));
    });
  }
  const line = svg("path", { class: "threshold" });
  chart.append(svg("path", { class: "rule", d: `M${x(0)} ${middle + 0.5}H${x(1)}` }), line);
  for (const share of [0, 0.5, 1]) chart.append(svg("text", { x: x(share), y: 97, "text-anchor": "middle" }, low + (high - low) * share));
  holder.append(html("div", {}, html("div", { class: "small name" }, model.label), chart));
  return (threshold) => line.setAttribute("d", `M${x(Math.min(1, Math.max(0, (threshold - low) / (high - low))))} 0V85`);
}
