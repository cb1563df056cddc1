"""A multiple-choice question."""

import csv
import re
import unicodedata
from dataclasses import dataclass

from cr_ros.errors import UserError

MOST_OPTIONS = 26
LONGEST_QUESTION = 1000
LONGEST_OPTION = 200


@dataclass(frozen=True)
class Question:
    text: str
    options: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise UserError("the question is empty")
        if len(self.text) > LONGEST_QUESTION:
            raise UserError(f"the question is longer than {LONGEST_QUESTION} characters")
        if not 2 <= len(self.options) <= MOST_OPTIONS:
            raise UserError(
                f"a question needs 2 to {MOST_OPTIONS} options, and this has {len(self.options)}"
            )
        seen = set()
        for number, option in enumerate(self.options, 1):
            if not option.strip():
                raise UserError(f"option {number} is empty")
            if len(option) > LONGEST_OPTION:
                raise UserError(f"option {number} is longer than {LONGEST_OPTION} characters")
            if normal_form(option) in seen:
                raise UserError(f"duplicate option {option!r}")
            seen.add(normal_form(option))


def normal_form(option: str) -> str:
    """Options are the same if they differ only in case and spacing."""
    return " ".join(unicodedata.normalize("NFC", option).casefold().split())


def typed_question(text: str, options: str) -> Question | None:
    """From launch arguments: `red, blue` or `[red, blue]`, with double quotes round any commas."""
    if not text and not options:
        return None
    listed = " ".join(options.split())
    if listed[:1] + listed[-1:] == "[]":
        listed = listed[1:-1]
    cells = [cell.strip() for cell in next(csv.reader([listed], skipinitialspace=True))]
    return Question(text, tuple(re.sub(r"^'(.*)'$", r"\1", cell) for cell in cells))
