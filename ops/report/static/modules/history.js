// History: every version and correction, the scores and the settings.

import {
  h,
  load,
  note,
  number,
  overview,
  sentence,
  sentinel,
  separationText,
  table,
  VIEWS,
  when,
} from "#scripts";

/** @import { Content } from "#scripts" */

/**
 * @typedef {object} Version
 * @property {number} number
 * @property {string} created
 * @property {string} outcome
 * @property {number} rows
 * @property {number} clusters
 * @property {number | null} separation
 * @property {string} summary
 * @property {string | null} run The address of its Dagster run.
 */

/**
 * @typedef {object} Past
 * @property {Version[]} versions
 * @property {{created: string, text: string}[]} corrections
 * @property {Record<string, unknown>} settings
 * @property {string | null} confusion A picture's address.
 */

const ROWS_AT_ONCE = 100;

/**
 * A table that grows as one scrolls. On a phone each row is a block, with its headings inside.
 * @template T
 * @param {string[] | null} headings
 * @param {T[]} items
 * @param {(item: T) => Content[]} cellsOf
 */
function longTable(headings, items, cellsOf) {
  const element = table(headings, []);
  const body = /** @type {HTMLElement} */ (element.querySelector("tbody"));
  const row = (/** @type {T} */ item) =>
    h(
      "tr",
      cellsOf(item).map((cell, at) => h("td", { "data-heading": headings?.[at] }, cell)),
    );
  const more = () => {
    body.append(...items.slice(body.children.length).slice(0, ROWS_AT_ONCE).map(row));
    return body.children.length < items.length;
  };
  return h(".long", element, more() && sentinel(more));
}

/**
 * @param {unknown} value A setting, which may be a list or hold others.
 * @returns {string}
 */
function settingText(value) {
  if (Array.isArray(value)) return value.map(settingText).join(", ");
  if (value === null || typeof value !== "object") return `${value ?? "default"}`;
  const parts = Object.entries(value).map(([name, inner]) => `${name}: ${settingText(inner)}`);
  return parts.join("; ") || "default";
}

/** @param {Version} version */
const versionCells = (version) => [
  `${version.number}${version.number === overview.version.number ? " (published)" : ""}`,
  when(version.created),
  version.outcome.replace("_", " "),
  number(version.rows),
  number(version.clusters),
  separationText(version.separation),
  version.summary || "the first version",
  version.run && h("a", { href: version.run, target: "_blank", rel: "noreferrer" }, "Dagster run"),
];

VIEWS.set("history", async () => {
  /** @type {Past} */
  const { versions, corrections, settings, confusion } = await load("history");
  const headings = ["Version", "Date", "How", "Images", "Clusters", "Separation", "Changes", ""];
  const scores = overview.scores.map(({ stage, acc, nmi, ari }) => [
    stage,
    ...[acc, nmi, ari].map((score) => score.toFixed(3)),
  ]);
  const given = Object.entries(settings).filter(([, value]) => value !== null);
  return [
    h("h1", "History"),
    h(".roomy", longTable(headings, versions, versionCells)),
    h("h2", "Corrections in force"),
    corrections.length
      ? longTable(null, corrections, ({ created, text }) => [when(created), sentence(text)])
      : note("None yet."),
    scores.length > 0 && [
      h("h2", "Against the true labels"),
      table(["Stage", "ACC", "NMI", "ARI"], scores),
    ],
    confusion &&
      h("img.plot", { src: confusion, alt: "True labels against clusters, for each stage" }),
    h("h2", "Settings"),
    table(
      null,
      given.map(([name, value]) => [name, settingText(value)]),
    ),
  ];
});
