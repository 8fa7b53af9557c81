"""Telling an address in object storage from a path, and keeping credentials out of it."""

import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
# A secret key can have a slash in it. A port, as in host:8080/logo@2x.png, is none.
_PASSWORD = re.compile(rf"^({_SCHEME})[^/:@]*:(?!\d{{2,5}}/)[^@]*@")
_SIGNED = re.compile(r"\?.*(sig|signature|token|credential|key(id)?|secret|password)=.*", re.I)


def is_url(address: object) -> bool:
    return isinstance(address, str) and bool(re.match(_SCHEME, address))


def without_credentials(address: str) -> str:
    if not is_url(address):
        return address
    return _SIGNED.sub("?***", _PASSWORD.sub(r"\1***@", address))
