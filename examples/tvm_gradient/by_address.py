"""A pass with the bug that the gradient's test is meant to catch.

isoarch shake by_address.py
"""

import functools

import tvm
from model import Loss
from tvm import relax


@relax.expr_functor.mutator
class _Sums(relax.PyExprMutator):
    def terms(self, value):
        bound = self.lookup_binding(value) if isinstance(value, relax.Var) else value
        if isinstance(bound, relax.Call) and bound.op.name == "relax.add":
            return [term for argument in bound.args for term in self.terms(argument)]
        return [value]

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        # The bug: a TVM object's hash is its address.
        return functools.reduce(relax.op.add, sorted(self.terms(call), key=hash))


@tvm.transform.module_pass(opt_level=0)
def sort_sums(module, context):
    """Meant to give each sum one form, so that equal sums can be shared."""
    functions = {name: _Sums(module).visit_expr(f) for name, f in module.functions.items()}
    return relax.transform.DeadCodeElimination()(tvm.IRModule(functions))


def test_sorted_sums(golden):
    golden.graph(sort_sums(relax.transform.Gradient("main")(Loss)))
