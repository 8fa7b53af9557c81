// Corrections, and re-clustering. The server records them as the command line does.

const MOST_CHOICES = 40;
let isEditing = false;
let lastEdit = null;

async function edit(correction, { quiet = false } = {}) {
  if (isEditing) return toast("The last correction is still being saved. Try again.", true);
  isEditing = true;
  document.body.setAttribute("aria-busy", "true");
  try {
    const done = await request("edits", correction);
    lastEdit = done;
    setOverview(await load("overview"));
    clearSelection();
    byId("viewer").close();
    const open = location.hash.match(/^#\/cluster\/(\d+)/)?.[1];
    const follows = open && (correction.kind === "split" || !clusters.has(Number(open)));
    if (follows) history.replaceState(null, "", `#/cluster/${done.cluster}`);
    await render({ inPlace: !follows });
    if (!quiet) toast(`${sentence(done.text)}.`);
  } finally {
    isEditing = false;
    document.body.removeAttribute("aria-busy");
  }
}

/** Resolves with what `build`'s content passes to its argument, or with null if dismissed. */
function ask(title, build) {
  const dialog = byId("question");
  return new Promise((resolve) => {
    const answer = (value) => {
      resolve(value);
      dialog.close();
    };
    const cancel = button("Cancel", () => answer(null), { key: "Escape" });
    fill(dialog, h(".heading", h("h2", title), cancel), build(answer));
    // The event of an earlier question's closing may arrive after this one has opened.
    dialog.onclose = () => dialog.open || resolve(null);
    dialog.showModal();
    dialog.querySelector("input")?.select();
    dialog.querySelector("input")?.focus();
  });
}

function onEnter(action) {
  return (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    action();
  };
}

async function renameCluster(id) {
  const text = await ask(`Name cluster ${id}`, (answer) => {
    const save = () => answer(input.value);
    const value = clusters.get(id).name ?? clusters.get(id).suggested;
    const input = h("input", {
      "aria-label": "Name",
      value,
      maxlength: 1000,
      onkeydown: onEnter(save),
    });
    return [
      h(".field", input, button("Save", save, { primary: true })),
      note("An empty name removes it."),
    ];
  });
  if (text !== null) await edit({ kind: "rename", cluster: id, text });
}

const acceptName = (id) => edit({ kind: "rename", cluster: id, text: suggestionFor(id) });
const acceptButton = (id) =>
  suggestionFor(id) && button("Accept name", () => acceptName(id), { key: "y" });

const matches = (cluster, text) =>
  `${titleOf(cluster.id)} #${cluster.id}`.toLowerCase().includes(text.trim().toLowerCase());

/** The clusters that are nearest to the open one come first. */
function chooseCluster(title, except) {
  const every = [...nearestOnPage, ...clusters.keys(), ...overview.empty_classes.map(({ id }) => id)];
  const ids = [...new Set(every)].filter((id) => id !== except);
  return ask(title, (answer) => {
    const choices = h(".choices");
    const choice = (id) => {
      const strip = overview.has_pictures && described(id).typical.map((file) => picture(file));
      return button([h(".strip", strip), clusterTitle(id)], () => answer(id));
    };
    const update = () => {
      const text = input.value.trim().toLowerCase();
      const isExact = (id) => [`${id}`, `#${id}`, titleOf(id).toLowerCase()].includes(text);
      const isSuggested = (id) => titleOf(id).toLowerCase() === `${text}?`;
      const found = ids.filter((id) => matches(described(id), text));
      found.sort((a, b) => isExact(b) - isExact(a) || isSuggested(b) - isSuggested(a));
      fill(
        choices,
        found.slice(0, MOST_CHOICES).map(choice),
        !found.length && nothing("No cluster matches."),
      );
    };
    const input = h("input", {
      "aria-label": "Cluster",
      placeholder: "Type a name or an id. Enter takes the first.",
      oninput: update,
      onkeydown: onEnter(() => choices.querySelector("button")?.click()),
    });
    update();
    return [h(".field", input), choices];
  });
}

const moveTo = (images, cluster) => edit({ kind: "move", images, cluster });

async function moveImages(images) {
  const cluster = await chooseCluster(`Move ${counted(images.length, "image")} to`);
  if (cluster !== null) await moveTo(images, cluster);
}

/** A named cluster keeps its id, or else the largest does. */
function mergeClusters(ids) {
  const [named, size] = [(id) => Boolean(clusters.get(id).name), (id) => clusters.get(id).size];
  return edit({
    kind: "merge",
    clusters: ids.toSorted((a, b) => named(b) - named(a) || size(b) - size(a)),
  });
}

async function mergeInto(id) {
  const other = await chooseCluster(`Merge ${titleOf(id)} into`, id);
  if (other !== null) await edit({ kind: "merge", clusters: [other, id] });
}

const splitCluster = (id) => edit({ kind: "split", cluster: id });
const undo = () => edit({ kind: "undo", corrections: overview.state[1] });
const recluster = async () => showActivity(await request("runs", {}));

let activity = {};

function showActivity(latest) {
  if (JSON.stringify(latest) === JSON.stringify(activity)) return;
  activity = latest;
  const { running, run, outcome, failure } = activity;
  const link =
    run && h("a", { href: run, target: "_blank", rel: "noreferrer" }, "Open the Dagster run");
  const text = running ? "Clustering. You can keep working. " : outcome && `${outcome} `;
  fill(
    byId("activity"),
    text && h(running ? "p.running" : "p", text, link),
    failure && h("p.error", failure),
  );
  byId("recluster").disabled = running;
}

/** Follows runs, and edits that are made elsewhere. */
async function watch() {
  try {
    if (document.hidden) return;
    const { state, ...latest } = await request("activity");
    const isBusy = () => isEditing || document.querySelector("dialog[open]");
    if (`${state}` !== `${overview.state}` && !isBusy()) {
      const fresh = await load("overview");
      if (isBusy()) return;
      setOverview(fresh);
      selection.clusters.forEach((id) => clusters.has(id) || selection.clusters.delete(id));
      await render({ inPlace: true });
    }
    showActivity(latest);
  } catch (error) {
    showActivity({ failure: error.message });
  } finally {
    setTimeout(watch, activity.running ? 700 : 2000);
  }
}
