"""Language-model work on streams of records. docs/python.md describes the names, and `api` holds them."""

from pipebee.core import __version__ as __version__

TYPE_CHECKING = False  # every command imports this module, and `typing` is not free
if TYPE_CHECKING:
    from pipebee import skep as skep
    from pipebee.api import *  # noqa: F403


def __getattr__(name: str) -> object:
    import importlib

    if name == "skep":
        return importlib.import_module("pipebee.skep")
    api = importlib.import_module("pipebee.api")
    if name == "__all__" or name in api.__all__:
        return getattr(api, name)
    raise AttributeError(f"module 'pipebee' has no attribute {name!r}")


def __dir__() -> list[str]:
    from pipebee import api

    return api.__all__
