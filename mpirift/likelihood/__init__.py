"""The workers' step: overlaps with the data, and the marginal likelihood."""
