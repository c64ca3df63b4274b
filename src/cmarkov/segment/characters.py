"""What kind each character is, and the form in which the model sees it."""

import os
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any

from cmarkov._archive import read_model
from cmarkov._native.segment import CODES, KIND_SHIFT, fold
from cmarkov._native.segment_arrays import character_table

if TYPE_CHECKING:
    from cmarkov._typing import Buffer

DATA_FOLDER = os.path.join(os.path.dirname(__file__), "data")
CHARACTERS_FILE = os.path.join(DATA_FOLDER, "characters.cmarkov")
CODE_MASK = (1 << KIND_SHIFT) - 1
HAN_PATTERN = "[\u4e00-\u9fff]"  # the common ideographs: enough to tell a file's layout


class Kind(IntEnum):
    """As in csrc/segment/units.h."""

    HAN = 0
    HAN_DIGIT = 1
    DIGIT = 2
    LETTER = 3
    MARK = 4
    SIGN = 5
    PUNCTUATION = 6
    SPACE = 7


# The units that the model sees as a class, in the order of their codes in csrc/segment/units.h.
CLASS_NAMES = (
    *("<boundary>", "<unknown>", "<1 digit>", "<2 digits>", "<3 digits>", "<4 digits>"),
    *("<5+ digits>", "<decimal>", "<percentage>", "<Han number>", "<letter>", "<letters>", "<url>"),
)
BOUNDARY, UNKNOWN = 0, 1


class Characters:
    """The table that scripts/build_segmenter.py writes: runs of one kind, and folded pairs."""

    _takes_views = True

    def __init__(self, **arrays: "Buffer") -> None:
        self._arrays = arrays
        self.table = character_table(**arrays)

    def fold(self, text: str) -> str:
        """The text in simplified characters of standard width."""
        return fold(self.table, text)

    def kind(self, character: str) -> int:
        """The character's `Kind`."""
        point = ord(character)
        return self.table[point] >> KIND_SHIFT if point < CODES else Kind.SIGN

    def _to_state(self) -> dict[str, Any]:
        return self._arrays

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Characters":
        return cls(**state)


@cache
def characters() -> Characters:
    """The table that ships with the package, so results do not depend on Python's version."""
    table: Characters = read_model(CHARACTERS_FILE, {"Characters": Characters}.get)
    return table
