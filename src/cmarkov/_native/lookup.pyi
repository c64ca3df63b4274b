from typing import Any

from cmarkov._typing import IntArray

def lengths_of_lists(sequences: list[Any]) -> IntArray | None: ...
def look_up(
    sequences: list[Any],
    numbers: dict[Any, int],
    others: dict[Any, int],
    other_text: int,
    found: IntArray,
) -> None: ...
