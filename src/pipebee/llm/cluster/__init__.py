"""Requests that leave from the workers of a Dask cluster. The caller keeps the order, the cache and the budget."""
