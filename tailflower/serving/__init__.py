"""Using a trained model: predicting, evaluating and exporting."""
