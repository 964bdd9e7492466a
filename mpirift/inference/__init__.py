"""One source's analysis, on rank 0: find the peaks, build the likelihood, sample it, and audit the result."""
