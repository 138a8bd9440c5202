"""What a whole tree has paid."""

from pipebee.llm.client import Client
from pipebee.llm.spending.budget import Budget
from pipebee.skep.engine.bees import Usage


class TreeSpending:
    """The total cost of a tree of bees, including what their tools and child processes spend.

    Create it before the client shares its budget, or the children's spending is missed.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._shared_budget = Budget.counter("the tree's actions")
        client.own_budgets += (self._shared_budget,)

    def usage(self) -> Usage:
        """The usage of all the client's requests, answered or not, plus what others spent from its budget."""
        totals = self.client.totals
        own = Usage(totals.usd, totals.input_tokens, totals.output_tokens)
        return own + Usage(self.client.ledger.spent(self._shared_budget))
