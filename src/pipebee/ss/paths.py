"""Absolute paths for our settings, made before a command changes to a script's folder, which may be untrusted."""

import os

_PATHS = ("AI_CONFIG", "AI_MOCK", "PIPEBEE_HOME")


def anchor(config: str | None, model: str | None) -> tuple[str | None, str | None]:
    """Make the paths in our own variables absolute, so that they keep their meaning. Gives the two flags likewise."""
    os.environ.update({name: _path(os.environ[name]) for name in _PATHS if os.environ.get(name)})
    if spec := os.environ.get("AI_MODEL"):
        os.environ["AI_MODEL"] = _model(spec)
    return config and _path(config), model and _model(model)


def _path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _model(spec: str) -> str:
    path = spec.removeprefix("local:")
    return f"local:{_path(path)}" if path != spec and os.path.exists(path) else spec
