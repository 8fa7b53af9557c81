// The header, the address bar and the keyboard.

const SECTIONS = {
  queue: "Worth a look",
  unknown: "Unknown",
  duplicates: "Duplicates",
  unreadable: "Unreadable",
  history: "History",
};
const KEYS = [
  ["→ then ← → ↑ ↓", "Go from picture to picture, or card to card"],
  ["Enter", "Open it"],
  ["x", "Select it. Shift+X, or Shift and a click, selects a range"],
  ["a", "Select all of a cluster"],
  ["m", "Move the selected images, or merge the selected clusters"],
  ["y", "Accept the suggested name of the open cluster, or of the card"],
  ["/", "Search by words. Enter searches, and ↓ goes to the results"],
  ["l", "Search for images like this one"],
  ["r, g, s", "Rename, merge or split the open cluster"],
  ["1, 2", "Answer the first image that is worth a look"],
  ["u, or Ctrl+Z", "Undo the latest correction"],
  ["Esc", "Close, or clear the selection"],
];
const visited = new Map(); // How far each address was scrolled, and how many items it had.
let shownAddress = null;
let renders = 0;

function showHeader(section) {
  const { name, version, counts } = overview;
  const hidden = added("hiddenTabs");
  const place = ([path]) => ({ teach: -1, history: 1 })[path] ?? 0;
  const shown = Object.entries(SECTIONS)
    .filter(([path]) => path === section || !hidden.includes(path))
    .sort((a, b) => place(a) - place(b));
  const links = shown.map(([path, text]) => [
    path,
    text,
    counts[path] > 0 && h("span.count", number(counts[path])),
  ]);
  const actions = canEdit
    ? [
        button("Undo", undo, {
          key: "u",
          disabled: !overview.undo,
          title: overview.undo && `Take back: ${overview.undo}`,
        }),
        added("headerActions"),
        button("Re-cluster", recluster, {
          id: "recluster",
          disabled: activity.running,
          title: "Run again, with new files and your corrections",
        }),
        button("?", () => ask("Keyboard", () => table(null, KEYS)), {
          id: "keys",
          "aria-label": "Keyboard",
          "aria-keyshortcuts": "?",
        }),
      ]
    : h("span.note", "Read-only. ", h("code", "covey ui"), " can edit it.");
  // The search box stays where it is: taking it out, even for a moment, would end the typing.
  const header = byId("header");
  if (!searchBox.isConnected) header.append(searchBox);
  searchBox.hidden = !(canEdit && overview.has_words);
  header.querySelectorAll(":scope > :not(#search)").forEach((part) => part.remove());
  searchBox.before(
    h(
      ".name",
      h(canEdit ? "a.brand" : "span.brand", { href: canEdit && "/" }, "covey"),
      h("b", name),
      h("small", { title: when(version.created) }, `version ${version.number}`),
    ),
    tabs("Views", section in SECTIONS || section === "search" ? section : "", [
      ["", "Overview"],
      ...links,
    ]),
  );
  searchBox.after(h(".actions", actions));
}

let addressInBlob;

/** `inPlace` keeps the keyboard's place too, for showing the same view after an edit. */
async function render({ inPlace = false } = {}) {
  const [turn, address, main] = [++renders, addressInBlob ?? location.hash, byId("main")];
  const [section = "", argument = ""] = address.slice(2).split("/");
  const faces = () => [...main.querySelectorAll(".face")];
  visited.set(shownAddress, { top: scrollY, items: faces().length });
  const focused = inPlace ? faces().indexOf(document.activeElement) : -1;
  const before = visited.get(address) ?? { top: 0, items: 0 };
  nearestOnPage = [];
  let content;
  try {
    content = await (VIEWS.get(section) ?? clustersView)(argument, before.items);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    content = nothing(error.message);
  }
  if (turn !== renders) return;
  showHeader(section);
  if (address !== shownAddress) showSearchText(section === "search" ? argument : "");
  const typing = main.querySelector("#find:focus, #order:focus");
  fill(main, added("aboveView", section), content);
  showSelection();
  shownAddress = address;
  scrollTo(0, before.top);
  if (typing) resumeTyping(typing);
  else if (document.activeElement !== searchBox) faces()[focused]?.focus({ preventScroll: true });
}

/** In the box that has replaced `old`. Otherwise the next letters would act as shortcuts. */
function resumeTyping(old) {
  const box = byId(old.id);
  box?.focus({ preventScroll: true });
  box?.setSelectionRange?.(old.selectionStart, old.selectionEnd, old.selectionDirection);
}

function onKey(event) {
  if (event.target.matches("input:not(.pick), select") || event.altKey) return;
  const withControl = event.ctrlKey || event.metaKey;
  if (withControl && event.key.toLowerCase() !== "z") return;
  const key = withControl ? (event.shiftKey ? "U" : "u") : event.key;
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  const buttons = [...(dialog ?? document).querySelectorAll("button[aria-keyshortcuts]")].filter(
    (one) => one.getAttribute("aria-keyshortcuts") === key && one.checkVisibility(),
  );
  const holder = !dialog && document.activeElement.closest(".tile, .card");
  if (buttons.length > 0) {
    if (!event.repeat || key.startsWith("Arrow")) buttons.at(-1).click();
  } else if (holder?.choice && key.toLowerCase() === "x") pick(holder, event.shiftKey);
  else if (holder?.choice?.kind === "clusters" && key === "r") renameCluster(holder.choice.id);
  else if (holder?.choice?.kind === "clusters" && key === "y" && suggestionFor(holder.choice.id)) {
    if (!event.repeat) acceptName(holder.choice.id);
  } else if (holder?.file && canEdit && key === "l") openSearch({ like: holder.file.id });
  else if (!dialog && key === "/" && !searchBox.hidden) (searchBox.focus(), searchBox.select());
  else if (dialog || !key.startsWith("Arrow") || !moveFocus(key)) return;
  event.preventDefault();
}

function showCollections(collections) {
  const row = ({ name, images, version, created, source }) => [
    h("a", { href: `/collections/${name}/` }, name),
    number(images),
    version,
    when(created),
    source,
  ];
  fill(byId("header"), h(".name", h("span.brand", "covey")));
  fill(
    byId("main"),
    h("h1", "Collections"),
    collections.length
      ? h(".roomy", table(["Name", "Images", "Version", "Date", "Source"], collections.map(row)))
      : nothing(
          "There are none yet. Try ",
          h("code", "covey run PHOTOS"),
          " or ",
          h("code", "covey demo"),
          ".",
        ),
  );
}

async function start() {
  addEventListener("unhandledrejection", (event) => {
    if (event.reason instanceof Refusal) event.preventDefault();
    document.querySelectorAll("dialog[open]").forEach((dialog) => dialog.close());
    toast(event.reason.message, true);
  });
  setOverview(await load("overview"));
  history.scrollRestoration = "manual";
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => {
    byId("viewer").close();
    clearSelection();
    render();
  });
  // In MLflow's viewer the page is a sandboxed blob, where following a link does nothing.
  addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (location.protocol !== "blob:" || !address?.startsWith("#")) return;
    event.preventDefault();
    addressInBlob = address;
    dispatchEvent(new Event("hashchange"));
  });
  byId("viewer").addEventListener(
    "click",
    ({ target }) => target.closest("a") && byId("viewer").close(),
  );
  await render();
  if (canEdit) watch();
}
