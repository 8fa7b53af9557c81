// Grids of images that load as one scrolls, and selecting in them.

const PAGE = 96;
const selection = { images: new Set(), clusters: new Set() };
let lastPicked = null;

function checkbox(holder, kind, id, label) {
  const box = h("input.pick", { type: "checkbox", "aria-label": label, tabindex: -1 });
  box.addEventListener("click", (event) => pick(holder, event.shiftKey));
  holder.choice = { kind, id, box };
  markChoice(holder);
  return box;
}

const choosable = () =>
  [...byId("main").querySelectorAll(".tile, .card")].filter((one) => one.choice);

function markChoice(holder) {
  const { kind, id, box } = holder.choice;
  box.checked = selection[kind].has(id);
  holder.classList.toggle("selected", box.checked);
}

/** Toggles one, or with `range` selects all from the one picked before. */
function pick(holder, range) {
  const all = choosable();
  const { kind, id } = holder.choice;
  if (range && all.includes(lastPicked)) {
    const [from, to] = [all.indexOf(lastPicked), all.indexOf(holder)].sort((a, b) => a - b);
    for (const { choice } of all.slice(from, to + 1)) selection[choice.kind].add(choice.id);
  } else if (!selection[kind].delete(id)) selection[kind].add(id);
  lastPicked = holder;
  showSelection();
}

function clearSelection() {
  selection.images.clear();
  selection.clusters.clear();
  showSelection();
}

function showSelection() {
  choosable().forEach(markChoice);
  const { images, clusters: picked } = selection;
  const actions = [
    images.size > 0 && [
      h("b", counted(images.size, "image")),
      button("Move to…", () => moveImages([...images]), { key: "m", primary: true }),
      added("selectionActions", [...images]),
    ],
    picked.size > 0 && [
      h("b", counted(picked.size, "cluster")),
      picked.size === 1 && acceptButton([...picked][0]),
      picked.size === 1
        ? button("Rename", () => renameCluster([...picked][0]), { key: "r" })
        : button("Merge", () => mergeClusters([...picked]), { key: "m", primary: true }),
    ],
  ];
  const any = images.size + picked.size > 0;
  fill(byId("selection"), actions, any && button("Clear", clearSelection, { key: "Escape" }));
}

function tile(file, { caption, selectable = canEdit } = {}) {
  const badge = (file.copyOf && "copy") || (file.nearCopyOf && "near copy");
  const face = h(
    "button.face",
    { type: "button", title: `${file.path}\nconfidence ${file.confidence.toFixed(2)}` },
    picture(file),
    badge && h("span.badge", badge),
    file.cluster >= 0 && file.confidence < 0.5 && h("span.badge.doubt", file.confidence.toFixed(2)),
  );
  const element = h(".tile", { "data-path": file.path }, face, caption && h(".caption", caption));
  element.file = file;
  if (selectable) element.append(checkbox(element, "images", file.id, `Select ${file.path}`));
  face.addEventListener("click", (event) => {
    const isPicking = event.shiftKey || event.ctrlKey || event.metaKey || selection.images.size > 0;
    if (selectable && isPicking) pick(element, event.shiftKey);
    else showImage(file, element);
  });
  return element;
}

/** A list's files in `holder`. `atLeast` reloads as many as were there before an edit. */
async function listing(name, holder, makeItem, atLeast = 0, query = {}) {
  const next = async (count = PAGE) => {
    const page = await load(`list/${name}`, { ...query, start: holder.children.length, count });
    holder.append(...page.files.map(makeItem));
    return page;
  };
  const { total, shown } = await next(Math.max(PAGE, atLeast));
  // Scrolling and the viewer may both ask for the same page.
  let loading;
  const more = async () => {
    loading ??= next().finally(() => (loading = null));
    return (await loading).shown > holder.children.length;
  };
  holder.loadMore = () => holder.children.length < shown && more();
  const sampled = `This report holds ${number(shown)} of these ${number(total)}. `;
  const after = [
    holder.children.length < shown && sentinel(more),
    shown < total && note(sampled, h("code", "covey ui"), " shows them all."),
  ];
  return { total, after };
}

async function gallery(name, atLeast, captionOf) {
  const grid = h(captionOf ? ".tiles.wide" : ".tiles");
  const makeTile = (file) => tile(file, { caption: captionOf?.(file) });
  const { total, after } = await listing(name, grid, makeTile, atLeast);
  return { total, element: h("", grid, after) };
}

async function selectAll(name) {
  const ids = await load(`ids/${name}`);
  ids.forEach((id) => selection.images.add(id));
  showSelection();
}

/** Arrow keys go from picture to picture, or from card to card. */
function moveFocus(key) {
  const faces = [...byId("main").querySelectorAll(".face")];
  const at = faces.indexOf(document.activeElement);
  if (at < 0) return key === "ArrowRight" && faces.length > 0 && (faces[0].focus(), true);
  const step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  let target = faces[at + step];
  if (key === "ArrowUp" || key === "ArrowDown") {
    const here = faces[at].getBoundingClientRect();
    const ahead = step > 0 ? faces.slice(at + 1) : faces.slice(0, at).reverse();
    target = ahead.find(
      (face) => Math.abs(face.getBoundingClientRect().left - here.left) < here.width / 2,
    );
  }
  target?.focus();
  return true;
}
