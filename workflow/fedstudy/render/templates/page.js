// The page is whole without this script, which only hides, sorts and reads what is already there.
"use strict";

const MOST_READINGS = 10;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const chooser = document.getElementById("strategies");
const boxes = new Map(all("input", chooser).map((box) => [Number(box.value), box]));
const readout = document.getElementById("readout");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Hiding a strategy

function showChosen() {
  for (const part of all("[data-strategy]")) {
    part.classList.toggle("off", !boxes.get(Number(part.dataset.strategy)).checked);
  }
  const shown = [...boxes.values()].filter((box) => box.checked).length;
  chooser.querySelector("summary").textContent = `Strategies shown: ${shown} of ${boxes.size}`;
}

chooser.addEventListener("change", showChosen);
for (const button of all("button", chooser)) {
  button.addEventListener("click", () => {
    boxes.forEach((box) => (box.checked = button.value === "all"));
    showChosen();
  });
}
for (const entry of all(".legend [data-strategy]")) {
  entry.addEventListener("click", () => boxes.get(Number(entry.dataset.strategy)).click());
}

// Sorting a table

function numberIn(text) {
  const found = text.replace("−", "-").match(/^[<[+]?(-?)(∞|\d[\d.]*(?:e[-+−]?\d+)?)/);
  return found ? Number(found[1] + found[2].replace("∞", "Infinity").replace("−", "-")) : NaN;
}

// Numbers come first, then words, then blanks, whichever way the column is sorted.
function compare(first, second, direction, areNumbers) {
  const [a, b] = [first, second].map((text) => (areNumbers ? numberIn(text) : NaN));
  const isBlank = (text) => text === "" || text === "–";
  if (!isNaN(a) && !isNaN(b)) return direction * ((a > b) - (a < b));
  return (
    isNaN(a) - isNaN(b) ||
    isBlank(first) - isBlank(second) ||
    direction * first.localeCompare(second, undefined, { numeric: true })
  );
}

function makeSortable(table) {
  const headings = all("thead tr:last-child th", table);
  const blocks = [...table.tBodies].map((block) => [block, [...block.rows]]);
  for (const heading of headings.filter((one) => !one.matches(".repeated"))) {
    const areNumbers = heading.matches(".number");
    const orders = areNumbers ? ["descending", "ascending"] : ["ascending", "descending"];
    const text = (row) => row.cells[heading.cellIndex].textContent;
    heading.append(element("button", ...heading.childNodes));
    heading.addEventListener("click", () => {
      // The third click has no order, and brings back that of the study.
      const order = orders[orders.indexOf(heading.getAttribute("aria-sort")) + 1];
      const direction = order === "ascending" ? 1 : -1;
      const byColumn = (a, b) => compare(text(a), text(b), direction, areNumbers);
      headings.forEach((one) => one.removeAttribute("aria-sort"));
      if (order) heading.setAttribute("aria-sort", order);
      for (const [block, rows] of blocks) block.append(...(order ? [...rows].sort(byColumn) : rows));
    });
  }
}

// Reading a curve

const guide = document.createElementNS("http://www.w3.org/2000/svg", "path");
guide.classList.add("guide");

function heightOf(value, { box, limits, isLog }) {
  const [at, low, high] = [value, ...limits].map((one) => (isLog ? Math.log(one) : one));
  return box[3] - ((at - low) / (high - low)) * (box[3] - box[1]);
}

// The curves that are shown and have a value at this place, with those nearest the pointer first.
function readingsAt(panel, place, pointer) {
  const readings = panel.curves
    .filter((curve) => boxes.get(curve.strategy).checked)
    .map((curve) => {
      const text = curve.values.split(" ")[place];
      const height = heightOf(numberIn(text), panel);
      return { curve, text, height, distance: Math.abs(height - pointer.y) };
    });
  return readings.filter((one) => !isNaN(one.height)).sort((a, b) => a.distance - b.distance);
}

function fillReadout(panel, place, readings) {
  const hasKinds = new Set(panel.curves.map((curve) => curve.name)).size > 1;
  const listed = readings.slice(0, MOST_READINGS).sort((a, b) => a.height - b.height);
  const lines = listed.map((reading) => {
    const label = boxes.get(reading.curve.strategy).parentElement;
    const name = label.textContent + (hasKinds ? `, ${reading.curve.name}` : "");
    const swatch = label.querySelector(".swatch").cloneNode();
    const line = element("div", swatch, element("span", name), element("output", reading.text));
    line.classList.toggle("nearest", reading === readings[0]);
    return line;
  });
  readout.replaceChildren(element("b", `${panel.xName}: ${panel.xs[place]}`), ...lines);
  if (readings.length > listed.length) {
    readout.append(element("i", `The nearest ${listed.length} of ${readings.length}`));
  }
}

function hideReadout() {
  readout.hidden = true;
  guide.remove();
}

function read(svg, panels, event) {
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(
    svg.getScreenCTM().inverse(),
  );
  const panel = panels.find(
    ({ box: [left, top, right, bottom] }) =>
      left <= pointer.x && pointer.x <= right && top <= pointer.y && pointer.y <= bottom,
  );
  if (!panel) return hideReadout();
  const distances = panel.places.map((x) => Math.abs(x - pointer.x));
  const place = distances.indexOf(Math.min(...distances));
  fillReadout(panel, place, readingsAt(panel, place, pointer));
  guide.setAttribute("d", `M${panel.places[place]} ${panel.box[1]}V${panel.box[3]}`);
  if (guide.parentNode !== svg) svg.append(guide);

  readout.hidden = false;
  readout.style.left = "0"; // so that it has the whole window's width to measure itself in
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = (at, size, room) => Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14);
  readout.style.top = `${beside(event.clientY, readout.offsetHeight, clientHeight)}px`;
  readout.style.left = `${beside(event.clientX, readout.offsetWidth, clientWidth)}px`;
}

function makeReadable(svg) {
  const panels = all("[data-curves]", svg).map((panel) => JSON.parse(panel.dataset.curves));
  svg.addEventListener("pointermove", (event) => read(svg, panels, event));
  svg.addEventListener("pointerdown", (event) => read(svg, panels, event));
  // A finger leaves the screen after each tap, and its reading should stay.
  svg.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideReadout());
}

document.addEventListener("pointerdown", hideReadout, { capture: true });
document.addEventListener("scroll", hideReadout, { capture: true });
all("table").forEach(makeSortable);
all("figure svg").forEach(makeReadable);
document.body.classList.add("scripted");
chooser.hidden = false;
showChosen(); // a browser may have restored the boxes after a reload
