"""One agent over many rows, and several agents over the same cases."""
