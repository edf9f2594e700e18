// Making elements. A string always becomes a text node, so nothing from a run is read as markup.

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("drawing").namespaceURI, tag), attributes, children);

const span = (classes, ...children) => html("span", { class: classes }, ...children);

function button(classes, action, ...children) {
  const node = html("button", { type: "button", class: classes }, ...children);
  node.addEventListener("click", action);
  return node;
}

// The page's policy forbids `style` attributes, but not this.
function placed(node, pixels) {
  for (const [name, value] of Object.entries(pixels)) node.style[name] = `${value}px`;
  return node;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const range = (start, end) => Array.from({ length: Math.max(0, end - start) }, (_, n) => start + n);
const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

function clip(text, width) {
  if (text.length <= width) return text;
  return `${text.slice(0, Math.max(0, width - 1)).replace(/[\ud800-\udbff]$/, "")}…`;
}

// Names often differ only at their ends, so a long one loses its middle.
function abridged(text, width) {
  const letters = [...text];
  if (letters.length > width) letters.splice((width >> 1) - 1, letters.length - width + 1, "…");
  return letters.join("");
}

// How many of `sorted` are below `value`.
function rank(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

const MORE_AT_ONCE = 200;

// A list of the first few items, and a button for more: the page stays small whatever the run.
function pagedList(classes, items, make, first = 12) {
  const list = html("ul", { class: classes });
  const show = (start, end) => {
    list.append(...items.slice(start, end).map((item) => make(item)));
    if (end >= items.length) return;
    const next = () => {
      more.remove();
      show(end, end + MORE_AT_ONCE);
      list.children[end].tabIndex = -1;
      list.children[end].focus();
    };
    const left = `Show more (${grouped(items.length - end)} left)`;
    const more = html("li", { class: "more" }, button("link", next, left));
    list.append(more);
  };
  show(0, first);
  return list;
}
