"""The tools that `mcp-serve` offers to the agents under evaluation. No value can be known without a call."""

import hashlib

import pipebee


def code(kind, key):
    return f"{kind}{int(hashlib.sha256(f'{kind} {key}'.encode()).hexdigest(), 16) % 90000 + 10000}"


@pipebee.tool(read_only=True)
def get_order(order_id: int) -> dict:
    """Look up an order. Gives its tracking code and its customer's id."""
    return {"order_id": order_id, "tracking_code": code("T", order_id), "customer_id": code("C", order_id)}


@pipebee.tool(read_only=True)
def get_customer(customer_id: str) -> dict:
    """Look up a customer by id, such as C12345. Gives the customer's loyalty card number."""
    if not (customer_id.startswith("C") and customer_id[1:].isdigit()):
        raise ValueError(f"there is no customer {customer_id}")
    return {"customer_id": customer_id, "loyalty_card": code("L", customer_id)}


@pipebee.tool
def refund_order(order_id: int, dollars: int) -> dict:
    """Refund some dollars of an order. Gives the receipt number."""
    return {"receipt": code("R", f"{order_id} {dollars}")}


@pipebee.tool
def cancel_order(order_id: int) -> dict:
    """Cancel a whole order. Gives the receipt number."""
    return {"receipt": code("R", order_id)}
