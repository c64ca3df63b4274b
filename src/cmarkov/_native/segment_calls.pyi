from collections.abc import Callable
from typing import Any, TypeVar

from cmarkov._native.segment import Decoder

_Method = TypeVar("_Method", bound=Callable[..., Any])

class Calls:
    _decoder: Decoder
    _remembered: Callable[..., list[Any]] | None
    def _cut(self, text: str, punctuation: bool, offsets: bool) -> list[Any]: ...

def compiled(function: _Method) -> _Method: ...
