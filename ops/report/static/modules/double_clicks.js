// An answer replaces its case at once, so a double click's second half would answer the next.

addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element)) return;
    if (!event.target.closest("main button:not(.face), .choices button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
