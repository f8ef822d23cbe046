"""Which recording belongs to which notebook cell, and undoing, sharing and pruning them."""
