"""A model that needs no script. It draws its replies from schemas and from values at hand."""
