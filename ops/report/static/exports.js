// What modules may import from "#scripts". modules/scripts.d.ts gives each its type.

export { additions, ask, block, briefCard, button, byId, canEdit, clusterLink, clusters };
export { clusterTitle, counted, dot, edit, fill, gallery, h, listing, load, note, nothing };
export { number, onEnter, overview, picture, pictureUrl, Refusal, render, request, SECTIONS };
export { selectAll, selection, sentence, sentinel, setOverview, showCollections, showHeader };
export { KEYS, lastEdit, separationText };
export { showImage, start, stored, table, tabs, tile, titleOf, toast, unpacked, VIEWS, when };
