"""Limits on attachments, and on what the client does for a provider unasked."""

from pipebee.core.limits import MIB

ATTACHMENT_BYTES = 32 * MIB
DOWNLOAD_SECONDS = 120.0
OLLAMA_WINDOW_TOKENS = 32_768
CATALOGUE_PAGES = 100
PROBE_SECONDS = 60.0
