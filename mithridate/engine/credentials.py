"""Keeping the credentials in URIs out of messages and records."""

import re

PASSWORD = re.compile(r"(?<=://)[^/@\s]*(?::[^/\s]*)?@")
QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]*")


def scrubbed(text: str) -> str:
    """Every URI in the text loses its user, its password and its query, which may be signed."""
    return QUERY.sub(r"\1", PASSWORD.sub("", text))
