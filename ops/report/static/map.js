// The 2-D map: a dot for each image, and its picture wherever there is room.

const MAP_MARGIN = 30;
const MOST_ZOOM = 40;

function mapView({ files, places }) {
  const canvas = h("canvas", {
    role: "img",
    "aria-label": "Map of the images, with similar ones close",
  });
  const tip = h(".tip", { hidden: true });
  const loaded = new Map();
  const bounds = [0, 1].map((axis) => {
    const values = places.map((place) => place[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  let view = { zoom: 1, x: 0, y: 0 };
  let spots = [];
  let pictured = [];
  let withPictures = overview.has_pictures;
  let frame = 0;
  let drag = null;

  const side = () => (canvas.clientWidth < 600 ? 28 : 38) * Math.min(2, view.zoom ** 0.3);
  const redraw = () => (frame ||= requestAnimationFrame(draw));

  function draw() {
    frame = 0;
    const size = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = size.map((length) => length * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const along = (value, axis) => {
      const [low, high] = bounds[axis];
      const share = high > low ? (value - low) / (high - low) : 0.5;
      return (MAP_MARGIN + share * (size[axis] - 2 * MAP_MARGIN)) * view.zoom;
    };
    spots = places.map(([x, y]) => [along(x, 0) + view.x, along(y, 1) + view.y]);
    spots.forEach(([x, y], at) => {
      context.fillStyle = colorOf(files[at].cluster);
      context.beginPath();
      context.arc(x, y, 3, 0, 2 * Math.PI);
      context.fill();
    });
    pictured = withPictures ? withRoom(size) : [];
    pictured.forEach((at) => drawPicture(context, at));
  }

  function withRoom([width, height]) {
    const chosen = [];
    const gap = side() + 5;
    spots.forEach(([x, y], at) => {
      const overlaps = (other) =>
        Math.abs(spots[other][0] - x) < gap && Math.abs(spots[other][1] - y) < gap;
      if (x > 0 && y > 0 && x < width && y < height && !chosen.some(overlaps)) chosen.push(at);
    });
    return chosen;
  }

  function drawPicture(context, at) {
    const src = pictureUrl(files[at]);
    if (src && !loaded.has(at)) loaded.set(at, h("img", { src, onload: redraw }));
    const image = loaded.get(at);
    if (!image?.naturalWidth) return;
    const [x, y] = spots[at].map((value) => value - side() / 2);
    context.fillStyle = colorOf(files[at].cluster);
    context.fillRect(x - 2, y - 2, side() + 4, side() + 4);
    context.imageSmoothingEnabled = image.naturalWidth > TINY_PICTURE;
    context.drawImage(image, x, y, side(), side());
  }

  function fileAt({ offsetX, offsetY }) {
    const distance = (at) =>
      Math.max(Math.abs(spots[at][0] - offsetX), Math.abs(spots[at][1] - offsetY));
    const under = pictured.find((at) => distance(at) <= side() / 2);
    const nearest = spots.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0);
    return files[under ?? (spots.length > 0 && distance(nearest) < 14 ? nearest : -1)];
  }

  function look(zoom, x, y) {
    const within = (offset, length) => Math.min(0, Math.max(length * (1 - zoom), offset));
    view = { zoom, x: within(x, canvas.clientWidth), y: within(y, canvas.clientHeight) };
    canvas.classList.toggle("zoomed", zoom > 1);
    tip.hidden = true;
    redraw();
  }

  function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const zoom = Math.min(MOST_ZOOM, Math.max(1, view.zoom * factor));
    const ratio = zoom / view.zoom;
    look(zoom, x - (x - view.x) * ratio, y - (y - view.y) * ratio);
  }

  function hover(event) {
    const file = fileAt(event);
    tip.hidden = !file;
    if (!file) return;
    if (tip.file !== file) fill(tip, picture(file), clusterLink(file.cluster));
    tip.file = file;
    const beside = (at, length) => `${at + 190 < length ? at + 16 : at - 176}px`;
    tip.style.left = beside(event.offsetX, canvas.clientWidth);
    tip.style.top = beside(event.offsetY, canvas.clientHeight);
  }

  canvas.onpointerdown = (event) => (drag = { x: event.clientX, y: event.clientY, from: view });
  canvas.onpointermove = (event) => {
    if (!drag || !event.buttons) return hover(event);
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.moved ||= Math.hypot(dx, dy) > 4;
    look(view.zoom, drag.from.x + dx, drag.from.y + dy);
  };
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onclick = (event) => !drag?.moved && fileAt(event) && showImage(fileAt(event));
  canvas.onwheel = (event) => {
    if (view.zoom === 1 && event.deltaY > 0) return; // The page scrolls instead.
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
  };
  new ResizeObserver(redraw).observe(canvas);

  const toggle = ({ currentTarget }) => {
    withPictures = !withPictures;
    currentTarget.setAttribute("aria-pressed", withPictures);
    redraw();
  };
  const controls = h(
    ".actions",
    withPictures && button("Pictures", toggle, { "aria-pressed": "true" }),
    button("−", () => zoomBy(1 / 1.6), { "aria-label": "Zoom out" }),
    button("+", () => zoomBy(1.6), { "aria-label": "Zoom in" }),
  );
  const about = `${counted(files.length, "image")}, with similar ones close. Long distances mean little.`;
  return [h(".heading", note(about), controls), h(".map", canvas, tip)];
}
