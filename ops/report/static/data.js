// Where views and pictures come from: blocks inside a stored report, or else the server.

const block = (id) => byId(id) && JSON.parse(byId(id).textContent);
const FILE_FIELDS = [
  ...["id", "path", "copyOf", "nearCopyOf", "problem", "fault"],
  ...["cluster", "confidence", "isExcluded"],
];

/** Puts each file's description where the view has `{"$": position}`. */
function unpacked({ files, data }) {
  const described = files.map((values) =>
    Object.fromEntries(FILE_FIELDS.map((field, at) => [field, values[at]])),
  );
  function walk(value) {
    if (value === null || typeof value !== "object") return value;
    if ("$" in value) return described[value.$];
    for (const key of Object.keys(value)) value[key] = walk(value[key]);
    return value;
  }
  return walk(data);
}

const stored = byId("stored") && unpacked(block("stored"));
const storedPictures = block("pictures");
const canEdit = !stored;

let overview;
let clusters = new Map();

function setOverview(latest) {
  overview = latest;
  clusters = new Map(overview.clusters.map((cluster) => [cluster.id, cluster]));
}

/** A cluster, or a class in words that has no image yet. */
const described = (id) => clusters.get(id) ?? overview.empty_classes.find((one) => one.id === id);

/** A failure to tell the reader about, as opposed to a bug in this script. */
class Refusal extends Error {}

async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("The server does not answer. Is `covey ui` still running?");
  });
  const answer = await response.json().catch(() => ({ error: "The server failed. See its log." }));
  if (answer.error) throw new Refusal(answer.error);
  return answer;
}

async function load(view, query) {
  if (!stored)
    return unpacked(await request(query ? `${view}?${new URLSearchParams(query)}` : view));
  if (!Object.hasOwn(stored, view)) throw new Refusal("This report has no such view.");
  return stored[view];
}

function pictureUrl(file, size = "small") {
  if (!overview.has_pictures) return undefined;
  return stored ? storedPictures[file.id] : `pictures/${size}/${file.id}`;
}

/** covey's name for a cluster, for as long as no person has given it one. */
const suggestionFor = (id) => !clusters.get(id)?.name && clusters.get(id)?.suggested;

function titleOf(id) {
  if (suggestionFor(id)) return `${suggestionFor(id)}?`;
  return id < 0 ? "Unknown" : described(id)?.name || `Cluster ${id}`;
}
