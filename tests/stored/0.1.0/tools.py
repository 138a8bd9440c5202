import pipebee


@pipebee.tool
def shout(text: str) -> str:
    """The text in capitals."""
    return text.upper()
