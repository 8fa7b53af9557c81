// Images that are blurry, dark, overexposed, blank or tiny beside the rest of the collection.

import {
  additions,
  button,
  canEdit,
  clusterLink,
  gallery,
  h,
  note,
  nothing,
  number,
  overview,
  SECTIONS,
  selectAll,
  sentence,
  tabs,
  VIEWS,
} from "#scripts";

SECTIONS.problems = "Problems";
additions.hiddenTabs.push(() => !overview.counts.problems && "problems");
additions.viewerFacts.push((file) => file.problem !== null && ["Problem", file.problem]);

VIEWS.set("problems", async (wanted, atLeast) => {
  const kinds = overview.problems.filter((kind) => overview.counts[kind] > 0);
  const kind = kinds.includes(wanted) ? wanted : kinds[0];
  if (!kind) return [h("h1", "Problems"), nothing("No image stands out as damaged.")];
  const { element } = await gallery(kind, atLeast, (file) => clusterLink(file.cluster));
  /** @type {(one: string) => [string, string, HTMLElement]} */
  const link = (one) => [
    `problems/${one}`,
    sentence(one),
    h("span.count", number(overview.counts[one])),
  ];
  return [
    h("h1", "Problems"),
    h(
      ".heading.levels",
      tabs("Problem", `problems/${kind}`, kinds.map(link)),
      canEdit && button("Select all", () => selectAll(kind), { key: "a" }),
    ),
    note("Judged against this collection. They stay in their clusters unless they are excluded."),
    element,
  ];
});
