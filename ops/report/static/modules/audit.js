// A walk through the audit: labels that are probably wrong, and copies across splits.

import { exclusionButton } from "#exclusion";
import {
  additions,
  button,
  byId,
  canEdit,
  edit,
  h,
  load,
  note,
  nothing,
  number,
  overview,
  picture,
  render,
  SECTIONS,
  tabs,
  toast,
  VIEWS,
} from "#scripts";

/** @import { Content, Correction, ImageFile } from "#scripts" */

/**
 * @typedef {object} Label
 * @property {string} name
 * @property {ImageFile[]} examples
 */

/**
 * @typedef {object} Case
 * @property {ImageFile} file
 * @property {Label[]} labels The one that it has, then the suggested one.
 * @property {number} doubt
 * @property {ImageFile | null} original What it copies in another split.
 * @property {string | null} verdict What a person has decided.
 */

/**
 * @typedef {object} Walk
 * @property {Record<string, number>} totals
 * @property {number} settled
 * @property {number} at
 * @property {Case | null} case
 */

/** @type {Record<string, {title: string, about: string, none: string}>} */
const KINDS = {
  suspects: {
    title: "Doubtful labels",
    about:
      "A choice is an answer, so it teaches covey and shows in exports. The labels stay as they are.",
    none: "No label looks wrong.",
  },
  leaks: {
    title: "Leaks",
    about: "An image that copies one in an earlier split makes a model look better than it is.",
    none: "No image copies one in another split.",
  },
};

/** @type {Record<string, number>} With none, a walk starts at its first open case. */
const places = {};
let auditedVersion = "";

/**
 * @param {ImageFile} file
 * @param {string} role
 */
const shown = (file, role) =>
  h("", h(".stage", picture(file, "large")), h(".caption", h("b", role), h("bdi.note", file.path)));

/**
 * @param {Case} found
 * @param {(correction: Correction) => unknown} settle
 */
function suspectCase({ file, labels, doubt }, settle) {
  /** @type {(label: Label, at: number) => HTMLElement} */
  const option = ({ name, examples }, at) => {
    const strip =
      overview.has_pictures &&
      h(
        ".strip",
        examples.map((one) => picture(one)),
      );
    const text = h(
      "span",
      at === 0 ? "The label is right: " : "Suggested: ",
      h("b", h("bdi", name)),
    );
    const answer = { kind: "answer", images: [file.id], answer: name };
    const choice = button([strip, text], () => settle(answer), { key: `${at + 1}` });
    choice.classList.add("option");
    return choice;
  };
  return [shown(file, `Doubt ${doubt.toFixed(2)}`), h("", labels.map(option))];
}

/**
 * @param {string} wanted
 * @returns {Promise<Content>}
 */
async function auditView(wanted) {
  const kind = Object.hasOwn(KINDS, wanted) ? wanted : "suspects";
  if (auditedVersion !== overview.version.created) {
    for (const name of Object.keys(places)) delete places[name];
    toast("Checking the labels. A large collection takes up to a minute.");
  }
  /** @type {Walk} */
  const walk = await load(`audit/${kind}`, kind in places ? { at: places[kind] } : undefined);
  if (auditedVersion !== overview.version.created) byId("toast").replaceChildren();
  auditedVersion = overview.version.created;
  const { totals, settled, at } = walk;
  /** @type {(name: string) => [string, string, HTMLElement]} */
  const link = (name) => [
    `audit/${name}`,
    KINDS[name].title,
    h("span.count", number(totals[name])),
  ];
  if (!wanted && !totals.suspects && totals.leaks) return auditView("leaks");
  const heading = h(
    ".heading.levels",
    h("h1", "Audit"),
    tabs("Audit", `audit/${kind}`, Object.keys(KINDS).map(link)),
  );
  if (!walk.case) return [heading, nothing(KINDS[kind].none)];

  places[kind] = at;
  const go = (/** @type {number} */ step) => {
    places[kind] = at + step;
    return render();
  };
  /** @param {Correction} correction */
  const settle = (correction) => {
    places[kind] = at + 1;
    return edit(correction);
  };
  const { file, original, verdict } = walk.case;
  const isLeak = kind === "leaks" && original !== null;
  const isSameFile = isLeak && original.id === file.id;
  const exclude = () => settle({ kind: "exclude", images: [file.id] });
  return [
    heading,
    h(
      "p.progress",
      h("b", `${number(at + 1)} of ${number(totals[kind])}`),
      `, ${number(settled)} settled. `,
      verdict && h("bdi", `This one: ${verdict}.`),
    ),
    h(
      ".walk",
      { "data-path": file.path },
      isLeak
        ? [shown(file, "This image"), shown(original, "copies this one")]
        : suspectCase(walk.case, settle),
    ),
    h(
      ".actions",
      button("Previous", () => go(-1), { key: "b", disabled: at === 0 }),
      button("Next", () => go(1), { key: "s", disabled: at + 1 === totals[kind] }),
      file.isExcluded
        ? exclusionButton([file.id], true)
        : button(isSameFile ? "Exclude both" : "Exclude this image", exclude, { key: "e" }),
    ),
    note(
      KINDS[kind].about,
      isSameFile && " These two have the same bytes, so covey takes them for one image.",
    ),
  ];
}

if (canEdit) {
  SECTIONS.audit = "Audit";
  VIEWS.set("audit", auditView);
  additions.hiddenTabs.push(() => !overview.can_audit && "audit");
}
