// One step's set and beliefs, and the guarantee. `state` has options, belief, kept and cutoff.
import { faint, html, percent, prose, sentence } from "./dom.js";

const MOST_BARS = 8;
const MOST_CHIPS = 8;
const MOST_FOLDED = 200;

const ENDINGS = {
  "answered": "one option was left",
  "empty": "every option was ruled out",
  "budget spent": "the budget of steps was spent",
  "nothing left to explore": "there was nothing left to look at or ask",
  "cancelled": "it was cancelled",
  "sensor failure": "the camera failed, or nobody replied",
  "navigation failure": "the robot could not move",
  "scorer failure": "the model failed",
  "time limit": "it reached its time limit",
  "abandoned": "its agent fell silent",
  "cut short": "the trace stops here, for no stated reason",
};

const NO_CLAIM = {
  none: "No guarantee",
  uncalibrated: "No guarantee: uncalibrated",
  withdrawn: "Guarantee withdrawn",
  refuted: "Guarantee refuted",
  unknown: "Guarantee unknown",
};
const CLAIMS = ["marginal", "pac", "selective", "asymptotic"];

export const endingText = (ending) => `Ended because ${ENDINGS[ending] ?? ending}.`;

const byBelief = (indices, belief) => indices.toSorted((a, b) => belief[b] - belief[a]);

function beliefText(belief) {
  return belief > 0 && belief < 0.095 ? percent(belief, belief < 0.00095 ? 2 : 1) : percent(belief);
}

// What the set comes to. Only an ending of `answered` makes one option an answer.
export function conclusion({ options, belief, kept }, ending) {
  const [best] = byBelief(kept.length ? kept : [...options.keys()], belief);
  const guess = `${options[best]} (${beliefText(belief[best])})`;
  if (ending === "answered") return `Answer: ${options[best]}`;
  return ending ? `No answer. Best guess: ${guess}` : `Best guess so far: ${guess}`;
}

export function setChips({ options, belief, kept }) {
  const chips = byBelief(kept, belief).slice(0, MOST_CHIPS).map((k) => html("span", { class: "chip" }, options[k]));
  const count = kept.length === options.length ? `all ${kept.length}` : `${kept.length} of ${options.length}`;
  const more = kept.length - chips.length;
  return html("p", { class: "set" }, html("b", {}, `In the set: ${count}`), ...chips, more > 0 && `and ${more} more`);
}

// A few options keep their order, so that their bars stay in place. Of many, the likeliest lead.
export function beliefBars({ options, belief, kept, cutoff }, truth = null) {
  const inSet = new Set(kept);
  const hasCutoff = typeof cutoff === "number";
  const bar = (k) => html("div", { class: inSet.has(k) ? "option kept" : "option" },
    html("span", { class: "name" }, options[k], options[k] === truth && html("b", { class: "true" }, "true")),
    html("span", { class: "share" }, beliefText(belief[k]), inSet.has(k) ? "" : " · out"),
    html("span", { class: "track", "--share": percent(belief[k], 2) },
      hasCutoff && html("i", { "--at": percent(cutoff, 2) })));

  const every = [...options.keys()];
  const order = options.length > MOST_BARS ? byBelief(every, belief) : every;
  const first = order.filter((k, rank) => rank < MOST_BARS || options[k] === truth);
  const rest = order.filter((k) => !first.includes(k));
  return html("div", { class: "bars" },
    ...first.map(bar),
    rest.length > 0 && html("details", {},
      html("summary", {}, `${rest.length} less likely options`), ...rest.slice(0, MOST_FOLDED).map(bar)),
    hasCutoff && faint(`The black mark is the threshold: an option is out of the set below ${beliefText(cutoff)}, unless it is the likeliest. The surer the best guess, the higher the mark.`));
}

export function guaranteeBox(guarantee, note) {
  const claimed = CLAIMS.includes(guarantee);
  const title = claimed ? `Guarantee: ${guarantee}` : (NO_CLAIM[guarantee] ?? NO_CLAIM.none);
  const tone = claimed ? "good" : ["withdrawn", "refuted"].includes(guarantee) ? "bad" : "plain";
  return html("p", { class: `box guarantee ${tone}`, "data-guarantee": guarantee }, html("b", {}, title), note && prose(sentence(note)));
}
