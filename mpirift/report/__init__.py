"""Reports, diagnoses and comparisons of runs. Only this package imports matplotlib."""
