"""One method a file: its server rule and its local objective, side by side."""
