"""A module for each operation: its public function, XLA form and derivative."""
