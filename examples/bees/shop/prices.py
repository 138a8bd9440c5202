VAT = 0.2


def quote(pence, count):
    """The price of `count` items with tax. Ten or more get a tenth off."""
    discount = 0.9 if count >= 10 else 1
    return round(pence * count * discount * (1 + VAT))
