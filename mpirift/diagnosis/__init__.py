"""The checks of a result against its prior, the data and any known source, and the verdict that follows."""
