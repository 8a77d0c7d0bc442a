"""Reading data, skewing it, dealing it to clients, and preparing batches."""
