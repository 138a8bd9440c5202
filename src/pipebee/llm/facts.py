"""What has been learned about models, kept in the state file between runs."""

import contextlib
import time
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.state import Database
from pipebee.core.text import public_address
from pipebee.llm.models import Model


class Fact:
    """One JSON value about one model at one address. It can be learned again, so a failure to keep it is no error."""

    def __init__(self, store: Database, topic: str, model: Model) -> None:
        self._store = store
        self._key = f"{topic} {model.spec} {model.wire} {public_address(model.base_url)}"

    def get(self, max_age_seconds: float = float("inf")) -> Any:
        """The value, or None."""
        with contextlib.suppress(UsageError):
            for looked_up, text in self._store.run("SELECT looked_up, facts FROM facts WHERE model = ?", [self._key]):
                if time.time() - looked_up < max_age_seconds:
                    return jsonio.loads(text.encode())
        return None

    def put(self, value: Any) -> None:
        with contextlib.suppress(UsageError):
            row = (self._key, time.time(), jsonio.dumps(value).decode())
            self._store.run("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", row)
