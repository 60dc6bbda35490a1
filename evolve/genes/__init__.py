"""The kinds of gene. Each makes, mutates and expresses its own stretch of a genome."""
