"""`compare`: arms by seeds, on identical partitions and initial weights."""
