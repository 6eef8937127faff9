"""Keeping the credentials in URIs out of messages and records."""

import re

# A user, and perhaps a password. That may hold slashes, as AWS's keys do, unless it is a port.
LOGIN = re.compile(r"(?<=://)(?:[^/@\s]*(?::[^/\s]*)?|[^/@:\[\s]*:(?!:|\d*/)\S*?)@")
QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]*")
# A password, a query, or a token in the place of a web address's user.
SECRET = re.compile(r"://[^/@]*:(?!\d*/).*@|://.*\?|https?://[^/]*@", re.IGNORECASE)


def scrubbed(text: str) -> str:
    """Every URI in the text loses its user, its password and its query, which may be signed."""
    return QUERY.sub(r"\1", LOGIN.sub("", text))


def holds_secret(setting: str) -> bool:
    """A user's name alone is none: sftp://me@host and abfs://container@account need theirs."""
    return bool(SECRET.search(setting))
