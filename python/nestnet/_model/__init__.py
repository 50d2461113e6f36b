"""What fitting learns: paths, curves and the model that predicts."""
