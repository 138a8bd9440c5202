"""The headers that say who is asking."""

import os
import threading
from collections.abc import Callable
from typing import Any

from pipebee.core.config import Config
from pipebee.core.errors import UsageError, missing_extra
from pipebee.core.text import excerpt
from pipebee.llm import catalog, models
from pipebee.llm.models import Model
from pipebee.llm.providers import chat_adapter, embedding_adapter

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def key_getter(config: Config, model: Model) -> Callable[[], str]:
    """A function that gives the key as it is now. Raises UsageError if there is none."""
    key = models.api_key(config, model)
    wants_token = not model.on_this_machine or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return _GoogleToken().get if model.vendor.uses_google_auth and wants_token and not key else lambda: key


def headers(model: Model, key: str) -> dict[str, str]:
    """The wire format's headers, or those that the service at the model's address wants instead."""
    service = catalog.provider_at(model.base_url) or model.vendor
    if own := service.headers.get(model.wire):
        return {name: value.format(key=key) for name, value in own.items() if key or "{key}" not in value}
    return (chat_adapter(model) if model.chats else embedding_adapter(model)).headers(key)


class _GoogleToken:
    """An access token from Application Default Credentials, renewed before it expires."""

    def __init__(self) -> None:
        self._credentials: Any = None
        self._lock = threading.Lock()

    def get(self) -> str:
        try:
            import google.auth
            import google.auth.exceptions
            import google.auth.transport.requests
        except ImportError as error:
            raise missing_extra("vertex", error) from None
        with self._lock:
            try:
                self._credentials = self._credentials or google.auth.default(scopes=[_GOOGLE_SCOPE])[0]
                if not self._credentials.valid:
                    self._credentials.refresh(google.auth.transport.requests.Request())
            except google.auth.exceptions.GoogleAuthError as error:
                remedy = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
                raise UsageError(f"vertex has no token ({excerpt(str(error), 120)})", remedy=remedy) from None
            return str(self._credentials.token)
