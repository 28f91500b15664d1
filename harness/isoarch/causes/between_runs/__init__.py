"""Why a value changes from one run to the next: `shake`, and its experiments."""
