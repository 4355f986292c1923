"""Pure numerical steps on arrays, and the loops that drive them."""
