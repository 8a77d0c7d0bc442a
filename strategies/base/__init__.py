"""What all methods share: the Flower strategy, the messages and the average."""
