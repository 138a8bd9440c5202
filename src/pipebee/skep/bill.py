"""What a whole tree has paid."""

from pipebee.llm.client import Client
from pipebee.llm.spending.budget import Budget
from pipebee.skep.engine.bees import Usage

_NO_CEILING_USD = 1e9


class Bill:
    """Make it before `client` lends its budget: borrowers then also spend from one that only counts."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._lent = Budget.new(_NO_CEILING_USD, "the tree's actions")
        client.own_budgets += (self._lent,)

    def usage(self) -> Usage:
        """All of the client's requests, answered or not, and the dollars of its borrowers."""
        totals = self.client.totals
        return Usage(totals.usd, totals.input_tokens, totals.output_tokens) + Usage(
            self.client.ledger.spent(self._lent)
        )
