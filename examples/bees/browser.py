"""A code browser: one cell for a project of Python files, and one for a file.

    skep-run --cells browser.py --mind "exec:python3 mind.py" "where is quote defined?" | skep-view

That needs no model and no network. Leave out --mind to let a model browse, and add --context root=FOLDER
for another project than shop/.
"""

import ast
from pathlib import Path

from pipebee.skep import Cell, Spawn, tag

project = Cell("project", "The Python files of a project. Bees there can send a reader into each file.")
module = Cell("module", "One Python file.")


@project.enter
def enter_project(ctx):
    root = Path(ctx.context.get("root", Path(__file__).parent / "shop")).resolve(strict=True)
    paths = (path for path in sorted(root.rglob("*.py")) if path.resolve().is_relative_to(root))
    return {"files": {name: path for path in paths if "/." not in f"/{(name := str(path.relative_to(root)))}"}}


@project.show
def show_project(state):
    return [tag("file", path=name) for name in state["files"]]


@project.action(locks="read")
def find(ctx, text: str) -> str:
    """Name the files that contain a text."""
    found = [name for name, path in ctx.state["files"].items() if text in path.read_text(errors="replace")]
    return f"Found in: {', '.join(found)}" if found else "Found nowhere."


@project.action(locks="read")
def send_readers(ctx, paths: list[str], goal: str) -> None:
    """Send a bee into each of these files, all at once.

    Args:
        goal: What each is to find out. It knows nothing of your own goal.
    """
    files = ctx.state["files"]
    if unknown := [path for path in paths if path not in files]:
        raise ValueError(f"there is no file {unknown[0]}")
    ctx.spawn_all(Spawn(module, goal, {"name": path, "path": files[path]}, keys="scout") for path in paths)


@module.enter
def enter_module(name: str, path: Path):
    source = path.read_text(encoding="utf-8-sig")
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    definitions = {node.name: node for node in ast.parse(source).body if isinstance(node, kinds)}
    return {"name": name, "source": source, "definitions": definitions, "open": None}


@module.show
def show_module(state):
    def shown(name, node):
        source = ast.get_source_segment(state["source"], node) if name == state["open"] else None
        return tag("definition", source, name=name, line=node.lineno)

    return tag("module", [shown(*each) for each in state["definitions"].items()], path=state["name"])


@module.action(locks="read")
def unfold(ctx, name: str) -> None:
    """Show the source of one definition."""
    if name not in ctx.state["definitions"]:
        raise ValueError(f"{name} is not defined here")
    ctx.update(open=name)
