"""The views of results. Each draws on the axes that it is given, and returns a caption."""
