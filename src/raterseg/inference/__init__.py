"""Running a trained model: `Model`, the predictor, `Prediction` and the export."""
