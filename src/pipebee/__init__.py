"""Language-model work on streams of records. docs/python.md describes these names."""

from pipebee.core import __version__ as __version__

TYPE_CHECKING = False  # every command imports this module, and `typing` is not free
if TYPE_CHECKING:
    from pipebee.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "Answer",
    "BudgetError",
    "PipebeeError",
    "RecordError",
    "UsageError",
    "ai",
    "ai_filter",
    "ai_map",
    "ai_stream",
    "ask",
    "budget",
    "mock",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'pipebee' has no attribute {name!r}")
    from pipebee import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
