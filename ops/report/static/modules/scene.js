// A box within its whole photo, on request.

import { additions, button, byId, canEdit, overview } from "#scripts";

additions.viewerActions.push((file) => {
  if (!(canEdit && overview.columns.has_boxes)) return null;
  const toggle = button(
    "Scene",
    () => {
      const isScene = toggle.ariaPressed !== "true";
      const picture = byId("viewer").querySelector(".stage img");
      picture?.setAttribute("src", `pictures/${isScene ? "scene" : "large"}/${file.id}`);
      toggle.ariaPressed = `${isScene}`;
    },
    { key: "c", "aria-pressed": "false", title: "Show the whole photo around this box" },
  );
  return toggle;
});
