"""Each kind of model as a stack of networks in PyTorch. Only these modules and the PyTorch engine import it."""
