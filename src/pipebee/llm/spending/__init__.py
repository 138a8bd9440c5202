"""What requests cost: prices, token counts, budgets, totals and the history."""
