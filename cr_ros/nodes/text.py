"""Messages as lines for a terminal."""

from typing import Any

from cr_ros.errors import printable

_SPEAKERS = {"opening": "", "asker": "Q: ", "answerer": "A: "}
_MOST_LISTED = 26


def prediction(message: Any) -> str:
    line = f"step {message.step:2}: {{{_listed(message.kept)}}}"
    if message.best_guess:
        chance = message.probabilities[message.options.index(message.best_guess)]
        line += f"  best guess: {message.best_guess} ({chance:.2f})"
    return printable(line)


def step(feedback: Any) -> str:
    if feedback.step > feedback.prediction.step:
        return f"  step {feedback.step:2}: audit, running on to the budget"
    return f"  {prediction(feedback.prediction)}"


def turn(feedback: Any) -> str:
    """A line of a dialogue, or else a step."""
    for line in feedback.said:
        return _SPEAKERS[line.speaker] + printable(line.text)
    return f"  {step(feedback)}"


def truth(answer: str, result: Any) -> str:
    where = "in" if answer in result.prediction.kept else "NOT in"
    return printable(f"True answer: {answer} ({where} the set)")


def _listed(options: list[str]) -> str:
    more = f" and {len(options) - _MOST_LISTED} more" * (len(options) > _MOST_LISTED)
    return ", ".join(options[:_MOST_LISTED]) + more


def conclusion(message: Any) -> str:
    """For a final prediction."""
    if len(message.kept) == 1:
        head = f"Answer: {message.kept[0]} (step {message.step})"
    else:
        head = f"No answer ({message.reason}). Still possible: {_listed(message.kept) or 'none'}"
        head += f". Best guess: {message.best_guess}" if message.best_guess else ""
    return f"{printable(head)}\nGuarantee: {message.guarantee} ({printable(message.note)})"


def verdict(result: Any) -> str:
    if not result.prediction.final:
        return printable(f"No answer ({result.reason}): {result.message}")
    steps = ", ".join(map(str, getattr(result, "view_steps", ())))
    support = steps and f"Supporting views: step {steps}"
    return "\n".join(
        filter(None, (conclusion(result.prediction), support, printable(result.message)))
    )
