// Teaching: one image after another with covey's guess, and what each answer does to the rest.

import { accuracyPanel } from "#accuracy";
import { pickClass } from "#class_picker";
import {
  button,
  byId,
  canEdit,
  clusterLink,
  clusters,
  counted,
  edit,
  h,
  KEYS,
  lastEdit,
  note,
  nothing,
  number,
  overview,
  picture,
  render,
  request,
  SECTIONS,
  sentence,
  tabs,
  toast,
  unpacked,
  VIEWS,
} from "#scripts";

/** @import { Estimate } from "#accuracy" */
/** @import { ImageFile } from "#scripts" */

/**
 * @typedef {object} Class
 * @property {string} name
 * @property {ImageFile[]} examples
 * @property {number} size A class in words may have no image yet.
 */

/**
 * @typedef {object} Lesson
 * @property {ImageFile | null} question
 * @property {Class[]} classes
 * @property {string | null} answered The latest correction's image, if it is one answer.
 * @property {Estimate[] | null} accuracy
 */

const CLASS_KEYS = [..."1234567890"];

/** @type {{image: string, latest: number}[]} */
const skipped = [];
/** @type {Lesson | null} */
let shown = null;
let shownAt = { state: "", latest: -1, isSample: false };
/** @type {Record<"before" | "now", Map<string, number>>} By class, around the latest change. */
const sizes = { before: new Map(), now: new Map() };
// Held through redraws, or a key would answer an image that was not seen.
let heldImage = "";
let requests = 0;
let isBusy = false;

/**
 * A key pressed before the next image is on show would answer it unseen, so it does nothing.
 * @param {() => Promise<unknown>} action
 */
async function oneAtATime(action) {
  if (isBusy) return;
  isBusy = true;
  try {
    await action();
    // On a phone the classes are below the picture, and may have scrolled it away.
    document.querySelector(".question .stage")?.scrollIntoView({ block: "nearest" });
  } finally {
    isBusy = false;
  }
}

/**
 * @param {ImageFile} file
 * @param {string | null} name Null for none of the classes.
 */
const answer = (file, name) =>
  oneAtATime(() => edit({ kind: "answer", images: [file.id], answer: name }, { quiet: true }));

/** @param {ImageFile} file */
const skip = (file) =>
  oneAtATime(() => {
    skipped.push({ image: file.id, latest: overview.latest });
    return render();
  });

/** @param {Lesson} lesson */
function wayBack({ answered }) {
  const lastSkip = skipped.at(-1);
  if (lastSkip && lastSkip.latest >= overview.latest)
    return () => {
      heldImage = lastSkip.image;
      skipped.pop();
      return render();
    };
  const undo = { kind: "undo", corrections: overview.state[1] };
  return answered ? () => edit(undo, { quiet: true }) : null;
}

/** @type {Map<string, {shows: string, element: HTMLElement}>} */
const strips = new Map();

/**
 * Kept while it shows the same pictures, which then need not be loaded and drawn again.
 * @param {Class} one
 */
function stripOf({ name, examples }) {
  const shows = examples.map(({ id }) => id).join();
  if (strips.get(name)?.shows !== shows)
    strips.set(name, {
      shows,
      element: h(
        ".strip",
        examples.map((file) => picture(file)),
      ),
    });
  return strips.get(name)?.element;
}

/**
 * A name, null for none of the classes, or undefined if covey has no guess.
 * A suggested name is no part of the result, so a sample does not measure it.
 * @param {ImageFile} file
 */
function guessFor({ cluster }) {
  if (cluster < 0) return null;
  const { name, suggested } = clusters.get(cluster) ?? {};
  return name || (!shownAt.isSample && suggested) || undefined;
}

/** @param {boolean} isSample */
async function nextLesson(isSample) {
  const [turn, state] = [++requests, `${overview.state}`];
  const hasChanged = state !== shownAt.state;
  if (isSample !== shownAt.isSample) heldImage = "";
  else if (hasChanged && shown?.answered && overview.latest < shownAt.latest)
    heldImage = shown.answered;
  const skip = skipped.map(({ image }) => image);
  /** @type {Lesson} */
  const lesson = unpacked(await request("lessons", { sample: isSample, skip, image: heldImage }));
  if (turn !== requests) return lesson; // A later redraw has overtaken this one.
  if (hasChanged) {
    const now = new Map(lesson.classes.map(({ name, size }) => [name, size]));
    Object.assign(sizes, { before: shown ? sizes.now : now, now });
  }
  shown = lesson;
  shownAt = { state, latest: overview.latest, isSample };
  heldImage = lesson.question?.id ?? "";
  return lesson;
}

/** @param {Lesson} lesson */
function questionPanel(lesson) {
  const goBack = wayBack(lesson);
  const back = button("Go back", () => goBack && oneAtATime(goBack), {
    key: "b",
    disabled: !goBack,
  });
  if (!lesson.question) {
    const askAgain = () => {
      skipped.length = 0;
      return render();
    };
    const again = skipped.length > 0 && button("Ask the skipped ones again", askAgain);
    return h(
      "section",
      nothing("There is no image left to ask about."),
      h(".actions", again, back),
    );
  }
  const file = lesson.question;
  const guess = guessFor(file);
  const another = async () => {
    const name = isBusy ? null : await pickClass(lesson.classes.map((one) => one.name));
    if (name) await answer(file, name);
  };
  const verdict =
    guess === undefined
      ? ["covey has no guess. It is in ", clusterLink(file.cluster)]
      : ["covey's guess: ", h("b", h("bdi", guess ?? "none of these"))];
  return h(
    "section.question",
    { "data-path": file.path },
    h(".stage", picture(file, "large")),
    h(".caption", h("bdi.note", file.path)),
    h("p.guess", verdict),
    h(
      ".actions",
      button("Right", () => answer(file, guess ?? null), {
        key: "y",
        primary: true,
        disabled: guess === undefined,
      }),
      button(lesson.classes.length ? "Other or new class" : "New class", another, { key: "c" }),
      button("None of these", () => answer(file, null), { key: "n" }),
      button("Skip", () => skip(file), { key: "s" }),
      back,
    ),
  );
}

function effectLine() {
  if (!lastEdit || `${lastEdit.state}` !== `${overview.state}`)
    return h("p.effect.note", "Each answer also sorts the images like it.");
  const others = `${counted(lastEdit.changed, "other image")} changed class.`;
  return h(
    "p.effect",
    { role: "status" },
    h("bdi", `${sentence(lastEdit.text)}. `),
    h("b", others),
  );
}

/** @param {Lesson} lesson */
function classesPanel({ question, classes }) {
  /** @type {(one: Class, at: number) => HTMLElement} */
  const row = (one, at) => {
    const { name, size } = one;
    const change = size - (sizes.before.get(name) ?? 0);
    const strip = overview.has_pictures && stripOf(one);
    return button(
      [
        strip,
        h("bdi", name),
        change !== 0 && h("small.change", `${change > 0 ? "+" : "−"}${number(Math.abs(change))}`),
        h("span.size", number(size)),
      ],
      () => question && answer(question, name),
      {
        key: CLASS_KEYS[at],
        disabled: !question,
        "data-class": name,
        "data-guess": question !== null && name === guessFor(question),
      },
    );
  };
  const { unknown } = overview.counts;
  const unnamed = overview.clusters.reduce((sum, { name, size }) => (name ? sum : sum + size), 0);
  return h(
    "section",
    effectLine(),
    classes.length
      ? h(".classes", classes.map(row))
      : note("There is no class yet. Name the first."),
    note(
      unnamed > 0 && `${counted(unnamed, "image")} in clusters with no name. `,
      unknown > 0 && `${counted(unknown, "image")} in no class.`,
    ),
  );
}

/** @param {string} mode */
async function teachView(mode) {
  const isSample = mode === "sample";
  const isFirst = !shown;
  if (isFirst) toast("Choosing the first question.");
  const lesson = await nextLesson(isSample);
  if (isFirst) byId("toast").replaceChildren();
  const modes = tabs("Questions", isSample ? "teach/sample" : "teach", [
    ["teach", "Most useful"],
    ["teach/sample", "Fair sample"],
  ]);
  const about = isSample
    ? "Images drawn at random, to measure the accuracy. Skipping hard ones would flatter it."
    : "The images whose answers help most.";
  return [
    h(".heading.levels", h("", h("h1", "Teach"), h(".facts", about)), modes),
    h(
      ".lesson",
      questionPanel(lesson),
      classesPanel(lesson),
      lesson.accuracy && accuracyPanel(lesson.accuracy),
    ),
  ];
}

if (canEdit) {
  SECTIONS.teach = "Teach";
  VIEWS.set("teach", teachView);
  KEYS.push(
    ["y, 1 to 0, c, n", "Teach: the guess is right, a class, another or a new one, none of these"],
    ["s, b", "Teach: skip, go back"],
  );
}
