from collections.abc import Iterable, Sequence

from cmarkov._typing import Array

TOO_FEW: int
TOO_MANY: int
OPEN_QUOTE: int
TOO_LONG: int
HEADER_AGAIN: int

class Splitter:
    progress: dict[str, int]
    fault: int
    def __init__(
        self,
        separator: int,
        names: Iterable[tuple[bytes, bytes]],
        width: int,
        widest: int,
        longest: int,
        chosen: Sequence[int],
        line: int,
    ) -> None: ...
    def split(self, text: bytes) -> tuple[bytes, Array, range | Array]: ...

def with_line_feeds(text: bytes) -> bytes: ...
