"use strict";
const $ = id => document.getElementById(id);

// Strings among the children become text nodes, so names are never read as markup.
function element(tag, attributes, ...children) {
  const drawn = ["svg", "line", "polyline", "circle", "text", "title"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag)
                     : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const number = x => Math.abs(x) >= 1e4 ? Math.round(x).toLocaleString("en")
                  : x && Math.abs(x) < 1e-3 ? x.toExponential(1) : `${+x.toPrecision(4)}`;
const bytes = x => x >= 2 ** 30 ? `${(x / 2 ** 30).toFixed(2)} GiB` : `${(x / 2 ** 20).toFixed(1)} MiB`;
const duration = s => s < 120 ? `${s.toFixed(1)} s` : s < 7200 ? `${(s / 60).toFixed(1)} min`
                                                               : `${(s / 3600).toFixed(1)} h`;
const series = (stats, key) => stats.filter(line => typeof line[key] === "number")
                                    .map(line => [line.images / 1000, line[key]]);
const card = (title, note, ...body) => element(
  "figure", {}, element("figcaption", {}, element("span", {}, title), note), ...body);

// Round values that cover [low, high].
function ticks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find(factor => factor * unit >= rough);
  const first = Math.floor(low / step), count = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({length: count + 1}, (_, i) => (first + i) * step);
}

function sectionOf(key) {
  if (["tick", "step", "images", "seconds", "snapshot_seconds"].includes(key)) return null;
  if (["sec_per_kimg", "data_wait", "comm_wait"].includes(key)) return "speed";
  if (key.startsWith("loss_")) return "losses";
  return /^(swd|eq[tr]|fid|kid|pr\d|l1|psnr|loss|top\d)|dinov2/.test(key) ? "metrics" : "state";
}

// An empty chart for [kimg, value] points up to `end`, and its two scales.
function axes(key, points, end) {
  const values = points.map(point => point[1]), xs = ticks(0, end).filter(value => value <= end);
  if (sectionOf(key) === "speed") values.push(0);
  const ys = ticks(values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b)));
  const x = value => 52 + 284 * value / end;
  const y = value => 150 - 142 * (value - ys[0]) / (ys.at(-1) - ys[0]);
  const svg = element("svg", {viewBox: "0 0 350 170", role: "img", "aria-label": key});
  for (const value of ys)
    svg.append(element("line", {x1: 52, x2: 336, y1: y(value), y2: y(value)}),
               element("text", {x: 46, y: y(value) + 4, "text-anchor": "end"}, number(value)));
  for (const value of xs)
    svg.append(element("text", {x: x(value), y: 166, "text-anchor": "middle"},
                       value ? number(value) : "0 kimg"));
  return {svg, x, y};
}
