// Making elements and text. Strings only ever become text nodes, so no name can become markup.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("a.card", {href}, "text")`. The attributes are optional, and `onclick` adds a listener. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// Modules put functions in these lists, to add to the parts of the page that are made here.
const additions = {
  hiddenTabs: [],
  headerActions: [],
  aboveView: [],
  belowFigures: [],
  selectionActions: [],
  viewerActions: [],
  viewerFacts: [],
};
const added = (place, subject) => additions[place].map((make) => make(subject));

const fill = (element, ...children) => element.replaceChildren(...present(children));

/** `key` presses the button from the keyboard while it is on the page. */
function button(text, onclick, { key, primary, ...attributes } = {}) {
  const hint = key && h("kbd", { "aria-hidden": "true" }, key === "Escape" ? "Esc" : key);
  const all = { type: "button", onclick, "aria-keyshortcuts": key, ...attributes };
  return h(primary ? "button.primary" : "button", all, text, hint);
}

const NUMBERS = new Intl.NumberFormat("en-US");
const number = (value) => NUMBERS.format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const when = (moment) =>
  new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const note = (...children) => h("p.note", children);
const nothing = (...children) => h("p.nothing", children);

// Steps of the golden angle keep the colors of any few ids apart.
const colorOf = (cluster) =>
  cluster < 0 ? "#8a8f98" : `hsl(${(cluster * 137.5 + 215) % 360} 62% 54%)`;

function table(headings, rows) {
  const head =
    headings &&
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", text)),
      ),
    );
  const body = h(
    "tbody",
    rows.map((cells) =>
      h(
        "tr",
        cells.map((cell) => h("td", [cell])),
      ),
    ),
  );
  return h(".scrolls", h("table", head, body));
}

let toastTimer;
function toast(text, isError = false) {
  fill(byId("toast"), h(isError ? "span.error" : "span", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), isError ? 10000 : 4000);
}
