"""The measurements of docs/results/labelling.md, and the picture of the page."""
