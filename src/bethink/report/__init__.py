"""HTML pages for runs and evals, served by the viewer or written as standalone files."""
