"""Lets a message through whose text has a lone surrogate.

UTF-8 has no form for one, so jupyter_client fails to encode the message, and
everything else in it is lost: the prints around it, or a whole exception.
"""

from __future__ import annotations

from typing import Any


def well_formed(value: Any) -> Any:
    """Join surrogate pairs and turn lone surrogates into U+FFFD, in all of a value's text."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [well_formed(item) for item in value]
    return value


def install(shell: Any) -> None:
    session = shell.kernel.session
    plain_pack = session.pack

    def pack(value: Any) -> Any:
        try:
            return plain_pack(value)
        except UnicodeEncodeError:
            return plain_pack(well_formed(value))

    session.pack = pack
