"""What `tailflower ldl train` and `tailflower ldl benchmark` do."""
