"""Training. Its data goes one way: data set, plan, cache, loop, calibration, model."""
