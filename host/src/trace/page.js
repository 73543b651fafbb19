// Draws the JSON that page.rs writes. Text from the run only ever becomes a text node.
"use strict";
const $ = id => document.getElementById(id);
const run = JSON.parse($("run").textContent);
$("run").remove();

const COLOURS = ["#76a7dc", "#f29e4b", "#79bd6f", "#c896ba", "#5fc0b9", "#dcbc45", "#bb9580", "#ff9da7"];
const MOST_ROWS = 20, MOST_ARROWS = 400;
const colourOf = kind => COLOURS[kind % COLOURS.length];
const count = number => number.toLocaleString("en");
const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const duration = nanos => scaled(nanos, 1000, ["ns", "µs", "ms", "s"]);
const size = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);

function scaled(number, step, units) {
  while (number >= step && units.length > 1) [number, units] = [number / step, units.slice(1)];
  return `${number < 1000 ? +number.toPrecision(3) : Math.round(number)} ${units[0]}`;
}

/** The first index from `low` to `high` at which `isPast` holds. */
function search(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle; else low = middle + 1;
  }
  return low;
}

// With the time in all earlier tasks, a pixel's shade takes two searches, however many it covers.
const tasks = run.names.length;
const start = new Float64Array(tasks), before = new Float64Array(tasks + 1);
const end = task => start[task] + run.time[task];
const kinds = run.kinds.map((name, index) => ({ name, index, tasks: 0, time: 0, longest: 0 }));
let numbered = 0;
const tracks = run.tracks.map(([name, role, length]) => {
  const first = numbered, past = numbered += length;
  for (let task = first; task < past; task++) {
    start[task] = run.gap[task] + (task > first ? end(task - 1) : 0);
    before[task + 1] = before[task] + run.time[task];
    const kind = kinds[run.kind[task]];
    kind.tasks++;
    kind.time += run.time[task];
    kind.longest = Math.max(kind.longest, run.time[task]);
  }
  return { name, role, first, past, busy: before[past] - before[first] };
});
const trackOf = task => search(0, tracks.length, track => tracks[track].past > task);
const criticalBefore = new Uint32Array(tasks + 1);
run.critical.forEach(task => criticalBefore[task + 1] = 1);
for (let task = 0; task < tasks; task++) criticalBefore[task + 1] += criticalBefore[task];
const arrows = run.arrows.map(([from, to, at, time, amount, isSteal]) => ({ from, to, at, time, amount, isSteal }));
const longestArrow = arrows.reduce((most, arrow) => Math.max(most, arrow.time), 0);

// The figures and the tables.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function share(part, whole, colour = COLOURS[0]) {
  const fill = element("i", { style: `width: ${percent(part, whole)}; background: ${colour}` });
  return element("span", {}, percent(part, whole), element("span", { className: "bar" }, fill));
}

function fill(id, heads, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map(cell => element(tag, {}, cell)));
  const body = rows.map(cells => row("td", cells));
  $(id).append(...rows.length ? [row("th", heads), ...body] : [row("th", ["None"])]);
  return body;
}

function summarise() {
  const units = tracks.filter(track => track.role === "unit"), capacity = units.length * run.length;
  const critical = run.critical.reduce((sum, task) => sum + run.time[task], 0);
  document.title = $("title").textContent = run.title;
  for (const [name, figure] of [
    ["wall time", duration(run.length)], ["tasks", count(tasks)], ["units", count(units.length)],
    ["use", percent(run.losses.running, capacity)],
    ...critical ? [["critical path", duration(critical)], ["parallelism", (before[tasks] / critical).toFixed(1)]] : [],
  ]) $("figures").append(element("div", {}, element("b", {}, figure), element("span", { className: "faint" }, name)));

  const causes = [
    ["starved", "No task was ready", "Cut the work finer, or shorten the critical path."],
    ["dispatching", "A ready task had yet to start", "Longer tasks pay less for scheduling. Pins, limits and more units than cores also hold tasks back."],
    ["moving", "A ready task waited while data moved", "Give each task more work for its bytes."],
    ["planning", "Planning", "A graph that is run again keeps its plan."],
  ].sort(([one], [other]) => run.losses[other] - run.losses[one]);
  const [worst, cause, advice] = causes[0];
  if (critical && run.losses[worst] > capacity / 10) {
    $("verdict").textContent = `The greatest loss, ${percent(run.losses[worst], capacity)}: ${cause.toLowerCase()}. ${advice}`;
  }
  fill("losses", ["", "time", "share"], [["running", "Running tasks"], ...causes].map(([key, name]) =>
    [name, duration(run.losses[key]), share(run.losses[key], capacity, COLOURS[+(key !== "running")])]));

  fill("units", ["unit", "tasks", "busy", "use"], tracks.filter(track => track.role === "unit" || track.busy).map(track =>
    [track.name, count(track.past - track.first), duration(track.busy), share(track.busy, run.length)]));

  fill("kinds", ["kernel", "tasks", "mean", "longest", "share"], kinds.toSorted((one, other) => other.time - one.time).map(kind => [
    element("span", {}, element("span", { className: "swatch", style: `background: ${colourOf(kind.index)}` }), kind.name),
    count(kind.tasks), duration(kind.time / kind.tasks), duration(kind.longest), share(kind.time, before[tasks], colourOf(kind.index)),
  ]));

  const links = new Map(), place = track => tracks[track].name.replace(/ \(\d+\)$/, "");
  for (const { from, to, amount, isSteal } of arrows) {
    const route = `${place(from)} → ${place(to)}`, link = links.get(route) ?? { isSteal, count: 0, amount: 0 };
    links.set(route, { isSteal, count: link.count + 1, amount: link.amount + amount });
  }
  fill("links", ["", "times", "amount"], [...links].sort().map(([route, link]) =>
    [route, count(link.count), link.isSteal ? `${count(link.amount)} stolen` : size(link.amount)]));

  const longest = run.critical.toSorted((one, other) => run.time[other] - run.time[one]).slice(0, MOST_ROWS);
  longest.sort((one, other) => start[one] - start[other]);
  if (critical) {
    const waited = run.critical.reduce((sum, task) => sum + run.wait[task], 0);
    $("about-critical").textContent = `The longest chain has ${count(run.critical.length)} dependent tasks. They ran for ` +
      `${duration(critical)}, and waited ${duration(waited)} once ready.` + (run.critical.length > MOST_ROWS ? ` These are the ${MOST_ROWS} longest.` : "");
  }
  fill("critical", ["task", "unit", "start", "waited", "ran"], longest.map(task =>
    [run.names[task], tracks[trackOf(task)].name, ...[start[task], run.wait[task], run.time[task]].map(duration)],
  )).forEach((row, index) => Object.assign(row, {
    tabIndex: 0, onclick: () => reveal(longest[index]), onkeydown: event => event.key === "Enter" && row.click(),
  }));
}

// The timeline.

const canvas = $("timeline"), pen = canvas.getContext("2d");
const AXIS = 24, ROW = tracks.length > 40 ? 16 : 30, FONT = "12px system-ui, sans-serif";
pen.font = FONT;
const LEFT = Math.round(Math.min(240, 12 + tracks.reduce((most, track) => Math.max(most, pen.measureText(track.name).width), 0)));
const view = { from: 0, time: run.length || 1, chosen: -1, isStale: false };
let width = 1;
const xOf = time => LEFT + (time - view.from) / view.time * width;
const timeAt = x => view.from + (x - LEFT) / width * view.time;
const topOf = track => AXIS + track * ROW;
const firstEndingAfter = (track, time) => search(track.first, track.past, task => end(task) > time);
const firstStartingFrom = (track, time) => search(track.first, track.past, task => start[task] >= time);

function look(from, time) {
  view.time = Math.min(Math.max(time, 50), run.length || 1);
  view.from = Math.max(0, Math.min(from, run.length - view.time));
  if (!view.isStale) requestAnimationFrame(draw);
  view.isStale = true;
}

function zoom(factor, about) {
  const time = Math.max(view.time * factor, 50);
  look(about - (about - view.from) * time / view.time, time);
}

function reveal(task) {
  view.chosen = task;
  look(start[task] - 4 * run.time[task], 9 * run.time[task]);
  canvas.scrollIntoView({ block: "nearest" });
}

function draw() {
  view.isStale = false;
  const style = getComputedStyle(canvas), height = topOf(tracks.length);
  const inks = Object.fromEntries(["ink", "faint", "rule", "lane", "critical"].map(name => [name, style.getPropertyValue(`--${name}`)]));
  const scale = Math.min(devicePixelRatio, 32000 / height);
  canvas.style.height = `${height}px`;
  width = Math.max(1, canvas.clientWidth - LEFT);
  [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
  pen.scale(scale, scale);
  [pen.font, pen.textBaseline] = [FONT, "middle"];
  tracks.forEach((track, index) => {
    pen.fillStyle = track.role === "unit" ? inks.ink : inks.faint;
    pen.fillText(track.name, 0, topOf(index) + ROW / 2, LEFT - 8);
    pen.fillStyle = inks.lane;
    pen.fillRect(LEFT, topOf(index) + 1, width, ROW - 2);
  });
  pen.rect(LEFT, 0, width, height);
  pen.clip();
  drawAxis(inks, height);
  tracks.forEach((track, index) => drawTasks(track, topOf(index), inks));
  drawArrows(inks);
}

function drawAxis(inks, height) {
  const rough = Math.max(1, view.time / width * 110), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough), last = view.from + view.time;
  const [unit, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([unit]) => last >= unit) ?? [1, "ns"];
  for (let time = Math.ceil(view.from / step) * step; time < last; time += step) {
    pen.fillStyle = inks.rule;
    pen.fillRect(Math.round(xOf(time)), 4, 1, height);
    pen.fillStyle = inks.faint;
    pen.fillText(`${time / unit} ${name}`, xOf(time) + 5, 11);
  }
}

function drawTasks(track, top, inks) {
  const tall = ROW - 8, marksCritical = $("show-critical").checked;
  const paint = (first, past, x, wide, height) => {
    pen.fillStyle = colourOf(run.kind[(first + past - 1) >>> 1]);
    pen.fillRect(x, top + 2 + tall - height, wide, height);
    pen.fillStyle = inks.critical;
    if (marksCritical && criticalBefore[past] > criticalBefore[first]) pen.fillRect(x, top + ROW - 5, wide, 4);
  };
  const first = firstEndingAfter(track, view.from), past = firstStartingFrom(track, view.from + view.time);
  if (past - first > width / 2) {
    // Too many to tell apart: each pixel is as tall as the unit was busy.
    for (let x = LEFT; x < LEFT + width; x++) {
      const from = timeAt(x), to = timeAt(x + 1), first = firstEndingAfter(track, from), past = firstStartingFrom(track, to);
      const busy = before[past] - before[first] - Math.max(0, from - start[first]) - Math.max(0, end(past - 1) - to);
      if (first < past) paint(first, past, x, 1, Math.max(1, tall * busy / (to - from)));
    }
    return;
  }
  for (let task = first; task < past; task++) {
    const x = Math.max(LEFT, xOf(start[task])), wide = Math.min(LEFT + width, xOf(end(task))) - x;
    paint(task, task + 1, x, Math.max(0.7, wide > 4 ? wide - 1 : wide), tall);
    const letters = Math.floor((wide - 8) / 7), name = run.names[task];
    pen.fillStyle = "#000";
    if (letters > 1) pen.fillText(name.length > letters ? `${name.slice(0, letters - 1)}…` : name, x + 4, top + 3 + tall / 2, wide - 8);
    [pen.strokeStyle, pen.lineWidth] = [inks.ink, 2];
    if (task === view.chosen) pen.strokeRect(x, top + 2, wide, tall);
  }
}

function arrowsBetween(from, to) {
  const [first, past] = [from - longestArrow, to].map(time => search(0, arrows.length, arrow => arrows[arrow].at > time - 1));
  const shown = [$("show-transfers").checked, $("show-steals").checked];
  return arrows.slice(first, past).filter(arrow => shown[arrow.isSteal] && arrow.at + arrow.time >= from);
}

function drawArrows(inks) {
  const visible = arrowsBetween(view.from, view.from + view.time + 1), areFew = visible.length <= MOST_ARROWS;
  const painted = new Float64Array(tracks.length);
  $("note").textContent = areFew ? "" : `Zoom in to see the ${count(visible.length)} transfers and steals here as arrows.`;
  [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [inks.ink, inks.faint, 0.8];
  for (const { from, to, at, time, isSteal } of visible) {
    const x0 = xOf(at), x1 = xOf(at + time), y0 = topOf(from) + ROW / 2, y1 = topOf(to) + ROW / 2;
    if (tracks[to].role !== "unit" && x1 > painted[to]) {
      pen.fillRect(x0, topOf(to) + 4, Math.max(1, x1 - x0), ROW - 8);
      painted[to] = Math.max(x0 + 1, x1);
    }
    if (!areFew) continue;
    const line = points => pen.stroke(new Path2D(`M${points.join("L")}`)), angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = turn => [x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn)];
    pen.setLineDash(isSteal ? [3, 3] : []);
    line([[x0, y0], [x1, y1]]);
    pen.setLineDash([]);
    line([barb(0.45), [x1, y1], barb(-0.45)]);
  }
}

function describe(x, y) {
  const index = Math.floor((y - AXIS) / ROW), track = tracks[index], from = timeAt(x - 2), to = timeAt(x + 2);
  if (!track || x < LEFT) return "";
  const task = [timeAt(x), from].map(time => firstEndingAfter(track, time)).find(task => task < track.past && start[task] <= to);
  const lines = task === undefined ? [] : [
    run.names[task], `${run.kinds[run.kind[task]]} on ${track.name}`,
    `ran for ${duration(run.time[task])} from ${duration(start[task])}`, `ready ${duration(run.wait[task])} before that`,
  ];
  const arrow = arrowsBetween(from, to).find(arrow => arrow.to === index || arrow.from === index);
  if (arrow) {
    const what = arrow.isSteal ? `${count(arrow.amount)} stolen` : `${size(arrow.amount)} in ${duration(arrow.time)}`;
    lines.push(`${what}: ${tracks[arrow.from].name} → ${tracks[arrow.to].name}`);
  }
  return lines.join("\n");
}

canvas.onwheel = event => {
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) look(view.from + event.deltaX / width * view.time, view.time);
  else zoom(Math.exp(event.deltaY / 400), timeAt(event.offsetX));
};
canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
canvas.onpointerleave = () => $("tip").hidden = true;
canvas.onpointermove = event => {
  if (event.buttons) look(view.from - event.movementX / width * view.time, view.time);
  const tip = $("tip");
  tip.textContent = event.buttons ? "" : describe(event.offsetX, event.offsetY);
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${event.clientY + 14}px`;
};
canvas.onkeydown = ({ key }) => {
  const factor = { "+": 0.5, "=": 0.5, "-": 2 }[key], step = { ArrowLeft: -0.2, ArrowRight: 0.2 }[key];
  if (factor) zoom(factor, view.from + view.time / 2);
  if (step) look(view.from + step * view.time, view.time);
};
$("whole").onclick = () => look(0, run.length);
$("find").onkeydown = ({ key, target: { value } }) => {
  if (key !== "Enter") return;
  // An exact name first, and then each that has the text, in turn.
  const exact = run.names[view.chosen]?.includes(value) ? -1 : run.names.indexOf(value);
  const after = chosen => run.names.findIndex((name, task) => task > chosen && name.includes(value));
  const task = [exact, after(view.chosen), after(-1)].find(task => task >= 0);
  if (task === undefined) $("note").textContent = "No task has that in its name."; else reveal(task);
};
$("controls").onchange = onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => look(view.from, view.time);
summarise();
draw();
