// Choosing a class by typing its name, which may be a new one.

import { ask, button, fill, h, note, onEnter } from "#scripts";

const MOST_CHOICES = 40;

/**
 * Enter takes the name as typed, so that "cat" can be made beside "caterpillar".
 * @param {string[]} names
 * @returns {Promise<string | null>}
 */
export function pickClass(names) {
  return ask("Which class?", (answer) => {
    const choices = h(".choices");
    const update = () => {
      const typed = input.value.trim();
      const wanted = typed.toLowerCase();
      const place = (/** @type {string} */ name) => name.toLowerCase().indexOf(wanted);
      const found = names.filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b));
      const same =
        found.find((name) => name === typed) ?? found.find((name) => name.length === typed.length);
      const choice = (/** @type {string} */ name) => button(h("bdi", name), () => answer(name));
      const make = typed && button(h("bdi", `Make the class “${typed}”`), () => answer(typed));
      const others = found.filter((name) => name !== same).slice(0, MOST_CHOICES);
      fill(choices, same ? choice(same) : make, others.map(choice));
    };
    const input = /** @type {HTMLInputElement} */ (
      h("input", {
        "aria-label": "Class",
        maxlength: 1000,
        oninput: update,
        onkeydown: onEnter(() => input.value.trim() && choices.querySelector("button")?.click()),
      })
    );
    update();
    const hint = note("Enter takes the name as it is typed, and ↓ goes to the others.");
    return h(".picker", { onkeydown: stepThrough }, h(".field", input), choices, hint);
  });
}

/** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
function stepThrough(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.isComposing) return;
  event.preventDefault();
  /** @type {NodeListOf<HTMLElement>} */
  const stops = event.currentTarget.querySelectorAll("input, button");
  stops[[...stops].findIndex((stop) => stop.matches(":focus")) + step]?.focus();
}
