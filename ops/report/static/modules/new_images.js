// What has arrived since the last look. It stays until a person marks it as seen.

import {
  additions,
  button,
  canEdit,
  clusterLink,
  counted,
  gallery,
  h,
  load,
  note,
  nothing,
  overview,
  render,
  request,
  SECTIONS,
  setOverview,
  VIEWS,
} from "#scripts";

/** @import { ImageFile, View } from "#scripts" */

/** @param {number} version The one on show, since a later one may hold images not yet seen. */
async function markSeen(version) {
  await request("looks", { version });
  setOverview(await load("overview"));
  await render();
}

/** @type {View} */
async function newView(_, atLeast) {
  const version = overview.version.number;
  const captionOf = (/** @type {ImageFile} */ file) => clusterLink(file.cluster);
  const [strangers, others] = await Promise.all(
    ["were_unknown", "arrived"].map((list) => gallery(list, atLeast, captionOf)),
  );
  if (strangers.total + others.total === 0)
    return [h("h1", "New"), nothing("Nothing is new since the last look.")];
  const seen = canEdit && button("Mark as seen", () => markSeen(version));
  return [
    h(".heading", h("h1", "New since the last look"), seen),
    strangers.total > 0 && [
      h("h2", `Unknown at first: ${counted(strangers.total, "image")}`),
      note("These matched no cluster when they came. Check where they are now."),
      strangers.element,
    ],
    others.total > 0 && [h("h2", `Added: ${counted(others.total, "image")}`), others.element],
  ];
}

SECTIONS.new = "New";
VIEWS.set("new", newView);
additions.hiddenTabs.push(() => !overview.counts.new && "new");
additions.aboveView.push((section) => {
  const count = overview.counts.were_unknown;
  if (!count || !["", "queue", "unknown"].includes(section)) return null;
  const link = h("a", { href: "#/new" }, counted(count, "image"));
  return h("p.notice", link, " matched no cluster at first, and got one later.");
});
