// The images that have chosen values in their columns. The address holds the choice.

import {
  additions,
  button,
  byId,
  canEdit,
  clusterLink,
  counted,
  h,
  listing,
  load,
  note,
  nothing,
  number,
  overview,
  SECTIONS,
  selectAll,
  tile,
  titleOf,
  VIEWS,
} from "#scripts";

/** @import { Content, ImageFile, View } from "#scripts" */

/**
 * @typedef {object} Filter
 * @property {string} name
 * @property {[string, number][]} values Each with its number of images.
 * @property {boolean} is_whole Whether those are all of its values.
 */

/**
 * @typedef {object} Filters A stored report has its own images, and each one's values.
 * @property {Filter[]} filters
 * @property {ImageFile[]} files
 * @property {(string | null)[][]} values
 */

/** @typedef {{where: string, cluster: string}} Choice */
/** @typedef {{counts: [number, number][], total: number, after: Content}} Found */

/** @param {Choice} choice */
const addressOf = (choice) => `#/filter/${new URLSearchParams(choice)}`;

/** @param {ImageFile} file */
const captioned = (file) => tile(file, { caption: clusterLink(file.cluster) });

/** The control that was last used, which keeps the keyboard's place when the view is redrawn. */
let lastUsed = "";

/**
 * Through a link, which also works where MLflow shows the report.
 * @param {Choice} choice
 * @param {string} control
 */
function go(choice, control) {
  lastUsed = control;
  const link = h("a", { href: addressOf(choice), hidden: true });
  byId("main").append(link);
  link.click();
}

/**
 * @param {string} id
 * @param {[string, string][]} options Each value and its text.
 * @param {string} chosen
 * @param {(event: Event) => void} onchange
 */
function select(id, options, chosen, onchange) {
  const all = [["", "Any"], ...options];
  if (!all.some(([value]) => value === chosen)) all.push([chosen, `${chosen} (0)`]);
  const option = (/** @type {string[]} */ [value, text]) =>
    h("option", { value, selected: value === chosen }, text);
  return h("select", { id, onchange }, all.map(option));
}

/** @param {Event} event */
const valueIn = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * @param {Filter} filter
 * @param {string} id
 * @param {Choice} choice
 */
function control({ name, values, is_whole }, id, choice) {
  const where = new URLSearchParams(choice.where);
  const chosen = where.get(name) ?? "";
  const onchange = (/** @type {Event} */ event) => {
    if (valueIn(event)) where.set(name, valueIn(event));
    else where.delete(name);
    go({ ...choice, where: `${where}` }, id);
  };
  /** @type {[string, string][]} */
  const options = values.map(([value, count]) => [value, `${value} (${number(count)})`]);
  const input = is_whole
    ? select(id, options, chosen, onchange)
    : [
        h("input", { id, value: chosen, list: `${id}-values`, placeholder: "Any", onchange }),
        h(
          "datalist",
          { id: `${id}-values` },
          values.map(([value]) => h("option", { value })),
        ),
      ];
  return h("", h("label", { for: id }, h("bdi", name)), input);
}

/**
 * @param {Choice} choice
 * @param {HTMLElement} grid
 * @param {number} atLeast
 * @returns {Promise<Found>}
 */
async function fromServer(choice, grid, atLeast) {
  /** @type {{counts: [number, number][]}} */
  const { counts } = await load("filters/counts", choice);
  return { counts, ...(await listing("filtered", grid, captioned, atLeast, choice)) };
}

/**
 * @param {Choice} choice
 * @param {HTMLElement} grid
 * @param {Filters} held
 * @returns {Found}
 */
function fromReport({ where, cluster }, grid, { filters, files, values }) {
  const wanted = new URLSearchParams(where);
  const matches = files.filter((_, row) =>
    filters.every(({ name }, at) => [null, values[row][at]].includes(wanted.get(name))),
  );
  const groups = Map.groupBy(matches, (file) => file.cluster);
  const found = cluster ? (groups.get(Number(cluster)) ?? []) : matches;
  grid.append(...found.map(captioned));
  const among = `These are among the ${counted(files.length, "image")} that this report holds. `;
  return {
    counts: [...groups].map(([id, some]) => [id, some.length]),
    total: found.length,
    after:
      files.length < overview.files && note(among, h("code", "covey ui"), " filters them all."),
  };
}

/** @type {View} */
async function filterView(argument, atLeast) {
  const query = new URLSearchParams(argument);
  const choice = { where: query.get("where") ?? "", cluster: query.get("cluster") ?? "" };
  /** @type {Filters} */
  const held = await load("filters");
  const grid = h(".tiles");
  const { counts, total, after } = canEdit
    ? await fromServer(choice, grid, atLeast)
    : fromReport(choice, grid, held);
  /** @type {[string, string][]} */
  const options = counts
    .sort((one, other) => other[1] - one[1])
    .map(([id, count]) => [`${id}`, `${titleOf(id)} (${number(count)})`]);
  const id = "filter-cluster";
  const inCluster = select(id, options, choice.cluster, (event) =>
    go({ ...choice, cluster: valueIn(event) }, id),
  );
  const all = () => selectAll(`filtered?${new URLSearchParams(choice)}`);
  const actions = [
    (choice.where || choice.cluster) && h("a", { href: "#/filter" }, "Clear the filters"),
    canEdit && total > 0 && button("Select all", all, { key: "a" }),
  ];
  const focused = lastUsed;
  lastUsed = "";
  setTimeout(() => focused && byId(focused)?.focus());
  return [
    h(".heading", h("h1", "Filter ", h("small", counted(total, "image"))), h(".actions", actions)),
    h(
      ".filters",
      held.filters.map((filter, at) => control(filter, `filter-${at}`, choice)),
      h("", h("label", { for: id }, "Cluster"), inCluster),
    ),
    total ? grid : nothing("No image has all of these values."),
    after,
  ];
}

SECTIONS.filter = "Filter";
VIEWS.set("filter", filterView);
additions.hiddenTabs.push(() => !overview.columns.can_filter && "filter");
