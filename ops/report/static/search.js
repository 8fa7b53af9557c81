// Searching by words and by example. The address holds the query, so Back and reload work.

const searchBox = h("input", {
  id: "search",
  type: "search",
  placeholder: "Search the images",
  "aria-label": "Search the images",
  "aria-keyshortcuts": "/",
  maxlength: 1000,
  enterkeyhint: "search",
  onfocus: () => request("searches", {}).catch(() => {}), // The search itself says what failed.
  onkeydown: (event) => {
    onEnter(() => searchBox.value.trim() && openSearch({ text: searchBox.value }))(event);
    if (!["ArrowDown", "Escape"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") searchBox.blur();
    else byId("main").querySelector(".face")?.focus();
  },
});

function openSearch(query) {
  byId("viewer").close();
  location.hash = `#/search/${new URLSearchParams(query)}`;
}

/** Unless the person is in the box, and may have typed more since. */
function showSearchText(query) {
  if (document.activeElement !== searchBox)
    searchBox.value = new URLSearchParams(query).get("text") ?? "";
}

async function searchView(argument, atLeast) {
  const query = Object.fromEntries(new URLSearchParams(argument));
  const grid = h(".tiles");
  const makeTile = (file) => tile(file, { caption: placeOf(file) });
  const { total, after } = await listing("found", grid, makeTile, atLeast, query);
  const example = query.like && h(".example", picture({ id: query.like, path: "the example" }));
  const title = query.text ? ["Images of “", h("bdi", query.text), "”"] : "Images like this one";
  const about = `The ${number(total)} that fit best, in order. Later ones may not fit at all.`;
  return [
    h(".heading", h(".sought", example, h("", h("h1", title), h(".facts", about)))),
    grid,
    after,
  ];
}
