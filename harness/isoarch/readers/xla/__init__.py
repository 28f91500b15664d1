"""What the jaxpr, StableHLO and HLO readers share."""
