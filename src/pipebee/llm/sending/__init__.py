"""Getting one request to a provider and its reply back."""
