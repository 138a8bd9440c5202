"""One model client, with its cache, budget, retries, mock and history."""
