// Pictures, and the cards that stand for clusters and their parts.

const TINY_PICTURE = 24; // Smoothing so few pixels only blurs them.

/** A file's picture, or its name where it has none. */
function picture(file, size) {
  const name = () => h("span.picture.named", h("span", file.path.slice(-40)));
  const src = pictureUrl(file, size);
  if (!src) return name();
  return h("img.picture", {
    loading: size ? "eager" : "lazy",
    src,
    alt: file.path,
    draggable: "false",
    onload: ({ target }) => target.classList.toggle("tiny", target.naturalWidth <= TINY_PICTURE),
    onerror: ({ target }) => target.replaceWith(name()),
  });
}

const dot = (id) => h("span.dot", { style: `background:${colorOf(id)}` });

function clusterLink(id) {
  const href = id < 0 ? "#/unknown" : clusters.has(id) && `#/cluster/${id}`;
  return h(href ? "a.cluster" : "span.cluster", { href }, dot(id), h("bdi", titleOf(id)));
}

const placeOf = (file) =>
  file.isExcluded ? h("a.cluster", { href: "#/excluded" }, "Excluded") : clusterLink(file.cluster);

const SEPARATION =
  "The share of images that clearly belong to their cluster and not to the next. It is not accuracy";
const separationText = (value) => value?.toFixed(2) ?? "not measured";

function separationMeter(separation) {
  if (separation == null) return h("span", { title: "The next run measures it" }, "not measured");
  const bar = h("span.meter", h("span", { style: `width:${100 * separation}%` }));
  const isDoubtful = separation < overview.doubtful_below;
  return h(
    isDoubtful ? "span.separation.low" : "span.separation",
    { title: SEPARATION },
    `${isDoubtful ? "doubtful:" : "separation"} ${separation.toFixed(2)}`,
    bar,
  );
}

function cardBody({ typical, borderline = [], size }, href, title, ...facts) {
  return h(
    "a.face",
    { href },
    h(
      ".strip",
      typical.map((file) => picture(file)),
    ),
    h("h3", title),
    h(".facts", h("span", counted(size, "image")), facts),
    borderline.length > 0 &&
      h(
        ".strip.borderline",
        h("span", "borderline"),
        borderline.map((file) => picture(file)),
      ),
  );
}

function clusterTitle(id) {
  const cluster = described(id);
  return [
    dot(id),
    suggestionFor(id)
      ? h("bdi.suggested", { title: `Suggested name: ${cluster.suggested}` }, titleOf(id))
      : h("bdi", { title: titleOf(id) }, titleOf(id)),
    (cluster.name || cluster.suggested) && h("small", `#${id}`),
  ];
}

function clusterCard(cluster, { selectable = canEdit, fact } = {}) {
  const { id } = cluster;
  const facts = fact || separationMeter(cluster.separation);
  const body = cardBody(cluster, `#/cluster/${id}`, clusterTitle(id), facts);
  const card = h("article.card", { "data-cluster": id }, body);
  if (selectable) card.append(checkbox(card, "clusters", id, `Select ${titleOf(id)}`));
  return card;
}

/** Without the borderline row, for where a cluster is only referred to. */
const briefCard = (id, options) =>
  clusterCard({ ...clusters.get(id), borderline: [] }, { selectable: false, ...options });

function partCard(id, part, at) {
  const title = [dot(id), h("bdi", titleOf(id)), h("small", `part ${at + 1}`)];
  return h(
    "article.card",
    cardBody({ ...part, borderline: [] }, `#/cluster/${id}.${at + 1}`, title),
  );
}

/** `items` in a grid, made a screenful at a time, so that many cost no more than a few. */
function cardGrid(items, makeCard, atLeast = 0) {
  const grid = h(".cards");
  const more = (count = 24) => {
    const start = grid.children.length;
    grid.append(...items.slice(start, start + count).map(makeCard));
    return grid.children.length < items.length;
  };
  return h("", grid, more(Math.max(24, atLeast)) && sentinel(more));
}

/** An element that calls `more` whenever it nears the screen, until that returns false. */
function sentinel(more) {
  const element = h(".sentinel");
  const observer = new IntersectionObserver(
    async (entries) => {
      if (!entries.at(-1).isIntersecting) return;
      observer.disconnect();
      try {
        if (await more()) observer.observe(element);
      } catch (error) {
        toast(error.message, true);
      }
    },
    { rootMargin: "600px" },
  );
  observer.observe(element);
  return element;
}
