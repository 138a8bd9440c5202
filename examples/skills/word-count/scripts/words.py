def count(text: str) -> dict[str, int]:
    """Count the words of a text, and the different ones."""
    words = text.lower().split()
    return {"words": len(words), "different": len(set(words))}
