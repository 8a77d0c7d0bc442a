"""Label-distribution estimators."""
