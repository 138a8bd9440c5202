"""Tools for `mcp-serve tools.py` and `ai --tool tools.py`."""

import pipebee


@pipebee.tool(read_only=True)
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


@pipebee.tool(read_only=True)
def count_words(text: str, least_length: int = 1) -> dict[str, int]:
    """Count the words of a text.

    Args:
        text: What to count in.
        least_length: Leave out shorter words.
    """
    return {"words": sum(len(word) >= least_length for word in text.split())}


@pipebee.resource("notes://style")
def style() -> str:
    """The house style."""
    return "Short sentences. No jargon."


@pipebee.resource("notes://greeting/{name}")
def greeting(name: str) -> str:
    """How to greet somebody."""
    return f"Dear {name},"


@pipebee.prompt
def review(code: str) -> str:
    """Ask for a code review."""
    return f"Point out the bugs in this code:\n\n{code}"
