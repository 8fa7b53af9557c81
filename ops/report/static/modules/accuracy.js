// The accuracy that a fair sample shows, with its interval, overall and for each class.

import { counted, h, note, number, table } from "#scripts";

/**
 * @typedef {object} Estimate
 * @property {string | null} class Null for the whole collection, which comes first.
 * @property {number} estimate
 * @property {number} low
 * @property {number} high
 * @property {number} answers
 */

const percent = (/** @type {number} */ share) => `${Math.round(100 * share)}%`;
const range = (/** @type {Estimate} */ { low, high }) => `${percent(low)} to ${percent(high)}`;

/** @param {Estimate} row */
function cells(row) {
  const name = h("bdi", row.class);
  const style = `margin-left:${percent(row.low)};width:${percent(row.high - row.low)}`;
  const bar = h("span.meter.interval", h("span", { style }));
  return [name, percent(row.estimate), [range(row), bar], number(row.answers)];
}

/** @param {Estimate[]} rows */
export function accuracyPanel([overall, ...byClass]) {
  if (!overall)
    return h("section.accuracy", note("The accuracy shows here after the first answer."));
  const basis = `95% interval ${range(overall)}, from ${counted(overall.answers, "answer")}`;
  return h(
    "section.accuracy",
    h(".figures", h(".figure", h("b", percent(overall.estimate)), `right: ${basis}`)),
    table(["Class", "Right", "Interval", "Answers"], byClass.map(cells)),
  );
}
