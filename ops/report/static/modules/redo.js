// Bringing back what was just undone.

import { additions, button, edit, KEYS, overview } from "#scripts";

additions.headerActions.push(() =>
  button("Redo", () => edit({ kind: "redo", corrections: overview.state[1] }), {
    "aria-keyshortcuts": "U",
    disabled: !overview.redo,
    title: overview.redo && `Do again: ${overview.redo}`,
  }),
);
KEYS.push(["Shift+U, or Ctrl+Shift+Z", "Redo what was undone"]);
