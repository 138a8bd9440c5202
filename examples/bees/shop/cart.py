from prices import quote


def total(lines):
    """What a cart of (pence, count) lines comes to."""
    return sum(quote(pence, count) for pence, count in lines)
