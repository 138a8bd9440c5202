"""An MCP server that converts temperatures. It needs pipebee in the same environment."""

import pipebee


@pipebee.tool(read_only=True)
def to_celsius(fahrenheit: float) -> float:
    """Convert degrees Fahrenheit to degrees Celsius."""
    return round((fahrenheit - 32) / 1.8, 2)


def main() -> None:
    pipebee.serve(to_celsius, name="units")
