"""A user and a password for Redis. The password may be in a file that changes."""

import contextlib
from pathlib import Path

from redis import CredentialProvider


class Login(CredentialProvider):
    """Unlike a password among its options, this is never in the `repr` of a client. A file overrides `password`."""

    def __init__(self, username: str | None, password: str, file: str | None = None) -> None:
        self._username = username
        self._file = file
        try:
            self._password = password if file is None else _read(file)
        except OSError as error:
            raise ValueError(f"cannot read Redis's password from {file}: {error.strerror}") from None

    def get_credentials(self) -> tuple[str] | tuple[str, str]:
        if self._file is not None:
            # A file can be missing or empty for a moment while it is being replaced.
            with contextlib.suppress(OSError):
                self._password = _read(self._file) or self._password
        return (self._password,) if self._username is None else (self._username, self._password)

    async def get_credentials_async(self) -> tuple[str] | tuple[str, str]:
        return self.get_credentials()


def _read(file: str) -> str:
    return Path(file).read_bytes().decode("utf-8-sig", errors="replace").rstrip("\r\n")
