// Leaving images out, and taking them back in. No file is touched.

import {
  additions,
  button,
  canEdit,
  edit,
  gallery,
  h,
  KEYS,
  note,
  nothing,
  overview,
  SECTIONS,
  selectAll,
  VIEWS,
} from "#scripts";

/**
 * @param {string[]} images
 * @param {boolean} areExcluded
 */
export const exclusionButton = (images, areExcluded) =>
  button(
    areExcluded ? "Include" : "Exclude",
    () => edit({ kind: areExcluded ? "include" : "exclude", images }),
    { key: "e" },
  );

SECTIONS.excluded = "Excluded";
additions.hiddenTabs.push(() => !overview.counts.excluded && "excluded");
VIEWS.set("excluded", async (_, atLeast) => {
  const { total, element } = await gallery("excluded", atLeast);
  const all =
    canEdit && total > 0 && button("Select all", () => selectAll("excluded"), { key: "a" });
  const about =
    "These belong to no cluster until they are included again. Their files are as they were.";
  return [
    h(".heading", h("h1", "Excluded"), all),
    total ? [note(about), element] : nothing("No image is excluded."),
  ];
});

if (canEdit) {
  const isOnTheList = () => location.hash.startsWith("#/excluded");
  additions.selectionActions.push((images) => exclusionButton(images, isOnTheList()));
  additions.viewerActions.push((file) => exclusionButton([file.id], file.isExcluded));
  KEYS.push(["e", "Exclude the selected or open images, or include them again"]);
}
