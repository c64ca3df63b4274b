from typing import TypeAlias

from cmarkov._typing import Array, IntArray

_Runs: TypeAlias = list[tuple[IntArray, IntArray]]

KEY_BITS: int

def count_positions(
    codes: IntArray, begins: IntArray, n: int, order: int
) -> tuple[IntArray, _Runs] | None: ...
def count_integers(
    values: Array, begins: IntArray, order: int
) -> tuple[list[int], IntArray, _Runs] | None: ...
def pack_positions(codes: IntArray, begins: IntArray, count: int, bits: int) -> IntArray: ...
def runs_in(windows: IntArray, counts: IntArray, depth: int, bits: int, n: int) -> _Runs: ...
