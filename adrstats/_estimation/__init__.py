"""A whole fit on arrays: its options, its standardised rows, and its lazily computed results."""
