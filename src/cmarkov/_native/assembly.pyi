from collections.abc import Iterable

from cmarkov._typing import FloatArray, IntArray

class Assembler:
    def __init__(self, n: int, rows: IntArray, columns: IntArray, values: FloatArray) -> None: ...
    def states(
        self, first: int, last: int, start: int, stop: int, inherited: Iterable[IntArray]
    ) -> IntArray: ...
    def assemble(
        self,
        states: IntArray,
        start: int,
        stop: int,
        sides: int,
        blocks: Iterable[tuple[IntArray, FloatArray]],
    ) -> FloatArray: ...
