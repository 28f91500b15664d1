"""What every layer shares: dtypes, sizes, the graph and its builder, scalar programs and plans."""
