"""Generated homes, and a simulated robot in them."""
