"""Documents as text, and quotations from them."""
