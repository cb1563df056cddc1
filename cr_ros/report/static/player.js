// Steps through one episode. Its controls come first, so they never move from under the mouse.
import { beliefBars, conclusion, endingText, guaranteeBox, setChips } from "./beliefs.js";
import { faint, html, latestOnly, show } from "./dom.js";
import { PATH_KEY, SAVED_MAP_KEY, dialogue, frame, mapKey, pathPicture } from "./evidence.js";

export const OUTCOMES = {
  right: ["✓ Right", "The set was the true answer alone."],
  undecided: ["≈ Undecided", "The set held the true answer, among others."],
  miss: ["✗ Miss", "The set did not hold the true answer."],
  unlabelled: ["? Unlabelled", "Its true answer is not known."],
  broken: ["! Broken", "It did not run its course, and counts as a miss."],
};

export function outcomeBadge(outcome) {
  const [name, meaning] = OUTCOMES[outcome];
  return html("span", { class: `badge ${outcome}`, title: meaning }, name);
}

export class Player {
  #replay;
  #picture;
  #begin = latestOnly();
  #slider;
  #position = html("span", { class: "position" });
  #state = html("div", { class: "state" });
  #evidence = html("div", { class: "evidence" });
  #bars = html("div", {});

  // `picture(id, step, kind)` promises an address, or null. `step` is where to begin.
  constructor(replay, picture, step) {
    this.#replay = replay;
    this.#picture = picture;
    const count = replay.steps.length;
    this.#slider = html("input", {
      type: "range", min: 1, max: count, value: step ?? count, "aria-label": "Step", autocomplete: "off",
      oninput: () => this.#showStep(),
    });
    const button = (text, label, change) =>
      html("button", { "aria-label": label, onclick: () => this.#move(change) }, text);
    const controls = html("div", { class: "controls" },
      button("|←", "First step", -count), button("←", "Previous step", -1), button("→", "Next step", 1),
      this.#slider, this.#position);
    this.element = html("article", { class: "player", "data-episode": replay.id },
      html("h3", {}, replay.question ?? replay.id), this.#ending(),
      count > 0 && controls, this.#state, html("div", { class: "detail" }, this.#evidence, this.#bars),
      faint(replay.id));
    if (count > 0) this.#showStep();
  }

  get step() {
    return Number(this.#slider.value);
  }

  #ending() {
    const { outcome, truth, ending, mark } = this.#replay;
    const facts = [truth !== null && `True answer: ${truth}.`, ending && endingText(ending), mark && `A user marked it ${mark}.`];
    return html("p", { class: "ending" }, outcomeBadge(outcome), ` ${facts.filter(Boolean).join(" ")}`);
  }

  #move(change) {
    this.#slider.value = this.step + change;
    this.#showStep();
  }

  #showStep() {
    const { options, steps, truth, ending, blind, guarantee = "none", note } = this.#replay;
    const step = steps[this.step - 1];
    this.#position.textContent = `step ${this.step} of ${steps.length}`;
    this.#showEvidence(this.step);
    if (blind) {
      show(this.#state, faint("The guess is hidden until this episode has its label, so that it can't sway the label."));
      return;
    }
    const state = { options, cutoff: step.cutoff, belief: step.belief, kept: step.kept };
    const isLast = this.step === steps.length;
    show(this.#state, html("p", { class: "conclusion" }, conclusion(state, isLast ? ending : "")), setChips(state));
    show(this.#bars, beliefBars(state, truth),
      step.pose && faint(`This view's relevance: ${step.relevance.toFixed(2)}.`),
      isLast && guaranteeBox(guarantee, note));
  }

  async #showEvidence(shown) {
    const { id, steps, views_left_out: leftOut } = this.#replay;
    const isLatest = this.#begin();
    if (steps.some((step) => step.text)) {
      const said = dialogue(steps.slice(0, shown));
      show(this.#evidence, said);
      requestAnimationFrame(() => said.scrollTo(0, said.scrollHeight));
      return;
    }
    const [view, map] = await Promise.all(["view", "map"].map((kind) => this.#picture(id, shown, kind)));
    if (!isLatest()) return;
    const hasPath = steps.every((step) => step.pose);
    const noView = leftOut ? "Its views were left out to keep this page small; see --views-mb." : "No view or dialogue was kept.";
    const figure = (picture, key) => html("figure", { class: "map" }, frame(picture), mapKey(key));
    const path = hasPath && figure(pathPicture(steps, shown), PATH_KEY);
    show(this.#evidence,
      view && html("figure", { class: "view" }, frame(html("img", { src: view, alt: "The camera's view" }))),
      map ? figure(html("img", { src: map, alt: "The map" }), SAVED_MAP_KEY) : path,
      !view && faint(noView));
  }
}
