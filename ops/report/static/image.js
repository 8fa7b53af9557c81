// One image: its picture, its neighbors and its history.

let imagesOpened = 0;

/** `from` is the tile that was opened, whose siblings the arrow keys then go through. */
async function showImage(file, from) {
  const turn = ++imagesOpened;
  const [details] = await Promise.all([
    load(`image/${file.id}`),
    from?.nextElementSibling || from?.parentElement?.loadMore?.(),
  ]);
  if (turn !== imagesOpened) return;
  const viewer = byId("viewer");
  const step = (text, key, sibling) =>
    sibling?.file &&
    button(text, () => showImage(sibling.file, sibling), { "aria-keyshortcuts": key });
  const facts = [
    ["Cluster", placeOf(file)],
    file.cluster >= 0 && ["Confidence", file.confidence.toFixed(2)],
    file.copyOf && ["Copy of", file.copyOf],
    file.nearCopyOf && ["Near copy of", file.nearCopyOf],
    ...details.columns.map((cells) => cells.map((text) => h("bdi", text))),
    ...added("viewerFacts", file),
    ["File hash", h("code", { title: file.id }, file.id.slice(0, 16))],
  ];
  const then = (id) => (id === null ? "absent" : clusterLink(id));
  const history = [
    ...details.versions.map(([version, id]) => [`Version ${version}`, then(id)]),
    ...details.corrections.map(({ created, text }) => [when(created), sentence(text)]),
  ];
  const neighbor = (other) =>
    tile(other, { caption: placeOf(other), selectable: false });
  const actions = h(
    ".actions",
    step("Previous", "ArrowLeft", from?.previousElementSibling),
    step("Next", "ArrowRight", from?.nextElementSibling),
    canEdit && button("More like this", () => openSearch({ like: file.id }), { key: "l" }),
    canEdit && button("Move to…", () => moveImages([file.id]), { key: "m" }),
    added("viewerActions", file),
    button("Close", () => viewer.close(), { key: "Escape", autofocus: true }),
  );
  fill(
    viewer,
    h(".heading", h("h2", h("bdi", file.path)), actions),
    h(
      ".columns",
      overview.has_pictures && h(".stage", picture(file, "large")),
      h("", table(null, facts.filter(Boolean)), h("h3", "History"), table(null, history)),
    ),
    h("h3", stored ? "Nearest of the images in this report" : "Neighbors"),
    h(".tiles.neighbors", details.neighbors.map(neighbor)),
  );
  if (viewer.open) actions.lastChild.focus();
  else viewer.showModal();
}
