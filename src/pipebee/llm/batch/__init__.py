"""Requests that go through a provider's batch service: at half the price, and answered within a day."""
