"""Formulas, written once. A function is traced into a tree, which NumPy, PyTorch and the kernel each evaluate."""

from simnet.formulas.evaluation import NUMPY, Backend, Formula
from simnet.formulas.symbols import OPS, Ops, Symbol, Tree, derivative, lift, substitute, vanishes, variable, variables

__all__ = [
    "NUMPY",
    "OPS",
    "Backend",
    "Formula",
    "Ops",
    "Symbol",
    "Tree",
    "derivative",
    "lift",
    "substitute",
    "vanishes",
    "variable",
    "variables",
]
