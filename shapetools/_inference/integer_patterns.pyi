from typing import Any

UNKNOWN: int

def match_integers(pairs: tuple[object, ...], known: dict[str, Any]) -> dict[str, Any] | None: ...
