"""Capturing live TorchScript."""

import pytest

import isoarch

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


def scaled(weight):
    return torch.jit.trace(lambda x: x * weight, torch.ones(weight.shape, dtype=weight.dtype))


def nudged(tensor):
    """One bit of the last element flipped."""
    result = tensor.clone()
    result.view(-1).view(torch.uint8)[-tensor.element_size()] ^= 1
    return result


@pytest.mark.parametrize("shape", [(), (1,), (3,), (20, 20)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "complex64", "int64"])
@pytest.mark.parametrize("value", [0.0, 2.0, 1 / 3, 2.0**60])
def test_every_bit_of_a_constant_counts(shape, dtype, value):
    weight = torch.full(shape, value, dtype=torch.float64).to(getattr(torch, dtype))
    assert isoarch.graph_hash(scaled(weight)) == isoarch.graph_hash(scaled(weight.clone()).graph)
    assert isoarch.compare(scaled(weight), scaled(nudged(weight))).verdict == "different"


def test_the_text_of_a_live_graph_hides_what_the_graph_has():
    a, b = scaled(torch.rand(50)), scaled(torch.rand(50))
    assert isoarch.compare(str(a.graph), str(b.graph)).verdict == "undecided"
    assert "only one side hides" in isoarch.compare(a, str(a.graph)).warnings[0]


def test_a_graph_that_hides_nothing_is_identical_to_its_text():
    traced = torch.jit.trace(lambda x: x * 2 + 1, torch.ones(2))
    assert isoarch.compare(traced, str(traced.graph)).verdict == "identical"
    assert isoarch.compare(traced, traced).warnings == ()


@pytest.mark.parametrize("how", ["trace", "script", "freeze"])
def test_a_module_is_captured_with_its_submodules_and_weights(how):
    def module(activation, seed):
        torch.manual_seed(seed)
        net = torch.nn.Sequential(torch.nn.Linear(8, 8), activation).eval()
        live = torch.jit.trace(net, torch.ones(8)) if how == "trace" else torch.jit.script(net)
        return torch.jit.freeze(live) if how == "freeze" else live

    first = module(torch.nn.ReLU(), 0)
    text = str(first.graph)
    assert isoarch.compare(first, module(torch.nn.ReLU(), 0)).verdict.within("renamed")
    assert isoarch.compare(first, module(torch.nn.Tanh(), 0)).verdict == "different"
    assert isoarch.compare(first, module(torch.nn.ReLU(), 1)).verdict == "different"
    assert isoarch.compare(first, first.forward).verdict == "identical"
    assert str(first.graph) == text


def test_a_called_function_is_captured():
    def unit(body):
        source = f"def g(x):\n  return {body}\ndef f(x):\n  return g(x) + 1\n"
        return torch.jit.CompilationUnit(source)

    a, b = unit("x.sin()"), unit("x.cos()")
    assert isoarch.compare(str(a.f.graph), str(b.f.graph)).verdict == "undecided"
    assert isoarch.compare(a.f.graph, b.f.graph).verdict == "different"
    assert isoarch.compare(a.f, a.f).verdict == "identical"


class Holder(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.pair = (torch.rand(3), 1 / 3)
        self.table = {"a": torch.rand(2, 2)}
        self.many = [torch.rand(2), torch.rand(2)]

    def forward(self, x):
        return x + 1, self.pair, self.table, self.many


@pytest.mark.parametrize("frozen", [False, True])
def test_tensors_inside_containers_are_captured(frozen):
    def module(seed):
        live = torch.jit.script(Holder(seed).eval())
        return torch.jit.freeze(live) if frozen else live

    assert isoarch.graph_hash(module(0)) == isoarch.graph_hash(module(0))
    assert isoarch.compare(module(0), module(1)).verdict == "different"


def test_a_constant_inside_a_subgraph_is_captured():
    def forked(weight):
        def function(x):
            return torch.jit.wait(torch.jit.fork(lambda y: y * weight, x))

        return torch.jit.trace(function, torch.ones(30))

    weight = torch.rand(30)
    assert isoarch.compare(forked(weight), forked(weight)).verdict == "identical"
    assert isoarch.compare(forked(weight), forked(nudged(weight))).verdict == "different"


class Tied(torch.nn.Module):
    def __init__(self, tied):
        super().__init__()
        zeros = torch.zeros(2)
        self.register_buffer("a", zeros)
        self.register_buffer("b", zeros if tied else zeros.clone())

    def forward(self, x):
        self.a.add_(x)
        return self.b + 1


def test_it_counts_which_attributes_share_storage():
    tied, again, apart = (torch.jit.script(Tied(tied)) for tied in (True, True, False))
    assert isoarch.graph_hash(tied) == isoarch.graph_hash(again)
    assert isoarch.compare(tied, apart).verdict == "different"


def doubled(module, inputs: tuple[torch.Tensor], output: torch.Tensor):
    return output * 2


def test_a_modules_own_hooks_are_not_passed_over():
    plain, hooked = torch.nn.Tanh(), torch.nn.Tanh()
    hooked.register_forward_hook(doubled)
    plain, hooked = torch.jit.script(plain), torch.jit.script(hooked)
    assert isoarch.compare(plain, hooked).verdict == "different"
    assert isoarch.compare(hooked, hooked).verdict == "undecided"


class LeavesToPython(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.rand(2))

    @torch.jit.ignore
    def scale(self, x):
        return x * self.weight

    def forward(self, x):
        return self.scale(x)


def test_a_method_left_to_python_hides_the_weights_that_it_uses():
    a, b = torch.jit.script(LeavesToPython()), torch.jit.script(LeavesToPython())
    assert isoarch.compare(a, b).verdict == "undecided"


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2


def applies_a_function(x):
    return Doubled.apply(x)


def test_a_scripted_call_of_python_is_not_the_same_by_its_name_alone():
    scripted = torch.jit.script(applies_a_function)
    comparison = isoarch.compare(scripted, scripted)
    assert comparison.verdict == "undecided"
    assert "^Doubled" in comparison.explain()[1]
    with pytest.raises(isoarch.InputError, match="runs code"):
        isoarch.graph_hash(scripted)
    as_text = isoarch.compare(str(scripted.graph), scripted, ignore_hidden=True)
    assert as_text.verdict == "identical"
    assert "runs code" in as_text.warnings[0]


VECTOR, MATRIX = torch.ones(2), torch.ones(2, 2)


@pytest.mark.parametrize(
    ("join", "terms", "expected"),
    [
        (torch.matmul, (MATRIX, VECTOR, MATRIX), "different"),
        (torch.matmul, (MATRIX, MATRIX, VECTOR), "reassociated"),
        (torch.matmul, (VECTOR, MATRIX, VECTOR), "reassociated"),
        (torch.add, (VECTOR.bool(), VECTOR.bool(), VECTOR), "different"),
        (torch.mul, (VECTOR.char(), VECTOR.char(), VECTOR.long()), "different"),
        (torch.mul, (VECTOR.long(), VECTOR.long(), VECTOR.long()), "reassociated"),
        (torch.mul, (VECTOR, VECTOR.bool(), VECTOR), "reassociated"),
    ],
)
def test_a_regrouping_that_changes_more_than_rounding_is_different(join, terms, expected):
    terms = tuple(term.clone() for term in terms)
    left = torch.jit.trace(lambda a, b, c: join(join(a, b), c), terms)
    right = torch.jit.trace(lambda a, b, c: join(a, join(b, c)), terms)
    assert isoarch.compare(left, right).verdict == expected
