// What each address shows. `atLeast` is how many items the view had before an edit.

const ORDERS = {
  "Largest first": (a, b) => b.size - a.size,
  "Most doubtful first": (a, b) => (a.separation ?? 1) - (b.separation ?? 1),
  "By name": (a, b) =>
    !a.name - !b.name || titleOf(a.id).localeCompare(titleOf(b.id), undefined, { numeric: true }),
};
const browsing = { text: "", order: "Largest first" };
let nearestOnPage = [];

const tabs = (label, current, links) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    links.map(([path, ...text]) =>
      h("a", { href: `#/${path}`, "aria-current": path === current && "page" }, text),
    ),
  );

function changesLine() {
  const { previous, changes } = overview.version;
  if (!previous) return null;
  const some = (verb, items, show) =>
    items.length > 0 &&
    h(
      "span",
      `${verb} `,
      items.slice(0, 6).map((item, at) => [at > 0 && ", ", show(item)]),
      items.length > 6 && ` and ${items.length - 6} more`,
    );
  const parts = present([
    ["added", "removed", "moved"].map(
      (verb) => changes[verb] > 0 && h("span", `${counted(changes[verb], "image")} ${verb}`),
    ),
    some("new:", changes.born, clusterLink),
    some("split:", changes.split, ([old, part]) => [clusterLink(part), " from ", clusterLink(old)]),
    some("merged:", changes.merged, ([old, into]) => [
      clusterLink(old),
      " into ",
      clusterLink(into),
    ]),
    some("retired:", changes.retired, clusterLink),
  ]);
  return h(
    "p.changes",
    h("b", `Since version ${previous}`),
    parts.length ? parts : h("span", "no image changed cluster"),
  );
}

function summary(level, ...tools) {
  const figure = (value, name, title) => h(".figure", { title }, h("b", value), name);
  const scores = overview.scores.at(-1);
  const levels = [
    ["", "Clusters"],
    ["coarser", "Coarser"],
    ["finer", "Finer"],
    ["map", "Map"],
  ];
  return [
    h(
      ".figures",
      figure(number(overview.files), overview.files === 1 ? "image" : "images"),
      figure(number(clusters.size), clusters.size === 1 ? "cluster" : "clusters"),
      figure(separationText(overview.separation), "separation", SEPARATION),
      scores &&
        ["acc", "nmi", "ari"].map((name) =>
          figure(
            scores[name].toFixed(3),
            name.toUpperCase(),
            "Against the true labels, as published",
          ),
        ),
    ),
    overview.notices.map((text) => h("p.notice", text)),
    added("belowFigures"),
    changesLine(),
    h(".heading.levels", tabs("Level", level, levels), h(".actions", tools)),
  ];
}

function clustersView(_, atLeast) {
  const holder = h("");
  const update = (count) => {
    const found = overview.clusters.filter((cluster) => matches(cluster, browsing.text));
    found.sort(ORDERS[browsing.order]);
    fill(
      holder,
      found.length
        ? cardGrid(found, (cluster) => clusterCard(cluster), count)
        : nothing("No cluster matches."),
    );
  };
  const keep = (name) => (event) => {
    browsing[name] = event.target.value;
    update(0);
  };
  const search = h("input", {
    id: "find",
    type: "search",
    placeholder: "Find a cluster",
    "aria-label": "Find a cluster",
    value: browsing.text,
    oninput: keep("text"),
  });
  const options = Object.keys(ORDERS).map((name) =>
    h("option", { selected: name === browsing.order }, name),
  );
  const order = h(
    "select",
    { id: "order", "aria-label": "Order", onchange: keep("order") },
    options,
  );
  update(atLeast);
  return [
    summary("", search, order),
    [...clusters.keys()].some(suggestionFor) &&
      note(
        "A name with a question mark is a suggestion.",
        canEdit && " Accept it in its cluster, or go to its card with → and press y.",
      ),
    holder,
  ];
}

async function coarserView() {
  const family = (ids, at) => {
    const size = ids.reduce((sum, id) => sum + clusters.get(id).size, 0);
    const title = h(
      "h2",
      `Group ${at + 1} `,
      h("small", `${counted(ids.length, "cluster")}, ${counted(size, "image")}`),
    );
    return h(
      "section.family",
      { style: `--cards:${ids.length}` },
      title,
      h(
        ".cards",
        ids.map((id) => briefCard(id, { selectable: canEdit })),
      ),
    );
  };
  const { coarser } = await load("levels");
  return [
    summary("coarser"),
    note(`The clusters, joined into ${counted(coarser.length, "broader group")}.`),
    h(".families", coarser.map(family)),
  ];
}

async function finerView(_, atLeast) {
  const { finer } = await load("levels");
  const parts = [...clusters.keys()].flatMap((id) => finer[id].map((part, at) => [id, part, at]));
  return [
    summary("finer"),
    note(`The clusters, divided into ${counted(parts.length, "part")}.`),
    cardGrid(parts, (part) => partCard(...part), atLeast),
  ];
}

async function clusterView(name, atLeast) {
  const [id, part] = name.split(".").map(Number);
  if (!clusters.has(id))
    return nothing(`There is no cluster ${id} now. `, h("a", { href: "#/" }, "See all clusters"));
  const [{ nearest }, { total, element }] = await Promise.all([
    load(`cluster/${id}`),
    gallery(name, atLeast),
  ]);
  nearestOnPage = nearest.map((other) => other.id);
  const actions = canEdit && [
    button("Select all", () => selectAll(name), { key: "a" }),
    !part && [
      acceptButton(id),
      button("Rename", () => renameCluster(id), { key: "r" }),
      clusters.size > 1 && button("Merge into…", () => mergeInto(id), { key: "g" }),
      button("Split", () => splitCluster(id), { key: "s", disabled: total < 2 }),
    ],
  ];
  const facts = h(
    ".facts",
    h("span", `${counted(total, "image")}, from typical to doubtful`),
    part
      ? h("span", `part ${part} of `, clusterLink(id))
      : separationMeter(clusters.get(id).separation),
  );
  const cards = nearest.map((other) =>
    briefCard(other.id, { fact: h("span", `similarity ${other.similarity.toFixed(2)}`) }),
  );
  return [
    h(".heading", h("", h("h1", clusterTitle(id)), facts), h(".actions", actions)),
    h(
      ".beside",
      cards.length > 0 && h("aside", h("h2", "Nearest clusters"), h(".cards", cards)),
      element,
    ),
  ];
}

async function queueView() {
  const { images, pairs } = await load("queue");
  const option = (file, id, verb, key) => {
    const strip =
      overview.has_pictures &&
      h(
        ".strip",
        clusters.get(id).typical.map((one) => picture(one)),
      );
    const text = [strip, h("span", `${verb} `, h("bdi", titleOf(id)))];
    if (!canEdit) return h("a.option", { href: `#/cluster/${id}` }, text);
    const choice = button(text, () => moveTo([file.id], id), { key });
    choice.classList.add("option");
    return choice;
  };
  const imageCase = ({ file, other }, at) =>
    h(
      ".case",
      tile(file, { selectable: false }),
      option(file, file.cluster, canEdit ? "Keep in" : "Now in", at === 0 && "1"),
      option(file, other, canEdit ? "Move to" : "Close to", at === 0 && "2"),
    );
  const pairCase = (ids) =>
    h(
      ".pair",
      ids.map((id) => briefCard(id)),
      canEdit && button("Merge", () => mergeClusters(ids)),
      canEdit && button("They differ", () => edit({ kind: "apart", clusters: ids })),
    );
  const { unknown } = overview.counts;
  return [
    h("h1", "Worth a look"),
    unknown > 0 &&
      h(
        "p.notice",
        h("a", { href: "#/unknown" }, counted(unknown, "image")),
        " matched no cluster.",
      ),
    pairs.length > 0 && [h("h2", "Clusters that look alike"), h(".cases", pairs.map(pairCase))],
    images.length > 0 && [
      h("h2", "Images between two clusters"),
      canEdit && note("Each answer is kept, and teaches the next run where similar images belong."),
      h(".cases", images.map(imageCase)),
    ],
    images.length + pairs.length + unknown === 0 && nothing("Nothing needs attention."),
  ];
}

async function unknownView(_, atLeast) {
  const { total, element } = await gallery("unknown", atLeast);
  const all =
    canEdit && total > 0 && button("Select all", () => selectAll("unknown"), { key: "a" });
  const about =
    "Images that fit no class, or are new and like nothing in the model. " +
    "Those that a later run gives a cluster are then listed under New.";
  return [
    h(".heading", h("h1", "Unknown"), all),
    total ? [note(about), element] : nothing("No image is unknown."),
  ];
}

async function duplicatesView(_, atLeast) {
  const captionOf = ({ path, copyOf, nearCopyOf }) => [
    h("bdi", { title: path }, path),
    (copyOf || nearCopyOf) &&
      h(
        "bdi.note",
        { title: copyOf || nearCopyOf },
        `${copyOf ? "same as" : "nearly"} ${copyOf || nearCopyOf}`,
      ),
  ];
  const { total, element } = await gallery("duplicates", atLeast, captionOf);
  const about =
    "Each picture, then its copies (the same bytes) and near copies (such as resized or saved again).";
  return [
    h("h1", "Duplicates"),
    total ? [note(about), element] : nothing("No picture is repeated."),
  ];
}

async function unreadableView() {
  const element = table(["File", "Reason"], []);
  const row = (file) => h("tr", h("td", h("bdi", file.path)), h("td", file.fault));
  const { total, after } = await listing("unreadable", element.querySelector("tbody"), row);
  return [h("h1", "Unreadable"), total ? [element, after] : nothing("Every file could be read.")];
}

const VIEWS = new Map([
  ["", clustersView],
  ["coarser", coarserView],
  ["finer", finerView],
  ["map", async () => [summary("map"), mapView(await load("map"))]],
  ["cluster", clusterView],
  ["search", searchView],
  ["queue", queueView],
  ["unknown", unknownView],
  ["duplicates", duplicatesView],
  ["unreadable", unreadableView],
]);
