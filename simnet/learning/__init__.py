"""How a network learns: rules and their parts, and curricula resolved into stages."""
