"""Text, HTML, data frames, drawing and the progress bar. None of it knows what a model is."""
