// What the clusters follow: the columns that tell more about them than chance would.

import { additions, h, note, overview } from "#scripts";

const MOST_NAMED = 8;
const MEANING =
  "The share of the clusters, as published, that knowing the column would give away. " +
  "Chance counts for nothing.";

additions.belowFigures.push(() => {
  const { followed, warning } = overview.columns;
  const named = followed
    .slice(0, MOST_NAMED)
    .map(([name, share], at) => [at > 0 && ", ", h("bdi", name), ` ${Math.round(100 * share)}%`]);
  return [
    warning && h("p.notice", warning),
    named.length > 0 && note(h("b", { title: MEANING }, "What the clusters follow: "), named),
  ];
});
