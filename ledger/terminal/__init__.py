"""The library's results as a terminal shows them."""
