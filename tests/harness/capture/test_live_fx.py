"""Live FX objects, and PyTorch itself as the judge of what a verdict promises."""

import collections
import copy
import operator
import os
import random
import threading

import pytest

import isoarch
from isoarch.capture.graphs import capture_graph
from isoarch.capture.live_fx_objects import qualified_name
from isoarch.ir import SSAValue
from isoarch.readers import read
from isoarch.readers.fx.meaning import meaning
from tests.harness.support.graphs import verdict

torch = pytest.importorskip("torch")
nn, F, fx = torch.nn, torch.nn.functional, torch.fx
aten = torch.ops.aten
Pair = collections.namedtuple("Pair", "first second")

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def traced(*layers):
    return fx.symbolic_trace(nn.Sequential(*layers))


def seeded(make, seed=0):
    torch.manual_seed(seed)
    return make()


def everything(x, n, scale=2.0, *rest, **named):
    a = torch.einsum("ij,jk->ik", x, x.T)[..., 1:n, None, ::2]
    b = (-2) ** -x * float("inf") - float("nan") + (1 + 2j)
    c = x.to(torch.device("cuda:0"), torch.float16).view(x.shape[0], -1)
    d = F.pad(abs(x), (1, 1), mode="it's (a")
    e = ~(x > 1) & (x != 2) | (x @ x <= scale)
    return {"a": a, "b": [b, (c,)], "c": None, "d": d // 2 % 3, "e": e.foo(range(3), {1: x})}


def test_every_printed_form_reads_as_the_live_graph():
    module = fx.symbolic_trace(everything)
    forms = [module.graph, str(module.graph), module.code, str(module)]
    forms.append(module.print_readable(print_output=False, colored=True, expanded_def=True))
    assert {isoarch.graph_hash(form) for form in forms} == {isoarch.graph_hash(module)}


def test_capture_needs_no_symbolic_numbers_which_pytorch_1_13_lacks(monkeypatch):
    module = fx.symbolic_trace(everything)
    expected = capture_graph(module)
    for name in ("SymInt", "SymFloat", "SymBool"):
        monkeypatch.delattr(torch, name)
    assert capture_graph(module) == expected


def test_capture_keeps_every_node_and_changes_nothing():
    module = traced(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout())
    before = module.code, copy.deepcopy(module.state_dict()), torch.get_rng_state()
    body = read(capture_graph(module).data, "live").graphs[0].body
    assert len(body.inputs) + len(body.nodes) + 1 == len(module.graph.nodes)
    assert module.code == before[0] and torch.equal(torch.get_rng_state(), before[2])
    assert all(torch.equal(value, before[1][key]) for key, value in module.state_dict().items())


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (nn.ReLU, nn.Tanh),
        (nn.ReLU, lambda: nn.ReLU(inplace=True)),
        (nn.Dropout, lambda: nn.Dropout().eval()),
        (nn.GELU, lambda: nn.GELU("tanh")),
        (lambda: nn.LSTM(2, 2), lambda: seeded(lambda: nn.LSTM(2, 2), 1)),
        (lambda: nn.TransformerEncoderLayer(2, 1, 2), lambda: nn.TransformerEncoderLayer(2, 2, 2)),
    ],
)
def test_layers_that_print_alike_are_told_apart(a, b):
    first, again, other = (traced(seeded(make)) for make in (a, a, b))
    assert verdict(first.code, other.code) == "undecided"
    assert (verdict(first, again), verdict(first, other)) == ("identical", "different")
    assert verdict(first.graph, other.graph) == "different"


def test_one_bit_of_a_weight_counts_and_the_change_shows_it():
    a = traced(nn.Linear(40, 40), nn.ReLU())
    b = copy.deepcopy(a)
    b.get_submodule("0").weight.data.view(torch.int32)[17, 23] ^= 1
    [change] = isoarch.compare(a, b).changes
    assert "Linear" in change.a.text and change.a.text != change.b.text


def test_constants_are_known_by_their_bits_not_their_numbers():
    def program(order, zero=0.0):
        def f(x):
            terms = {k: x * torch.tensor([k, zero]) for k in order}
            return terms[1] - terms[2]

        return fx.symbolic_trace(f)

    assert verdict(program([1, 2]), program([2, 1])) == "reordered"
    assert verdict(program([1, 2]), program([1, 2], -0.0)) == "different"


def test_buffers_that_share_storage_differ_from_equal_copies():
    class Counter(nn.Module):
        def __init__(self, tied):
            super().__init__()
            self.a = nn.Parameter(torch.zeros(2), False)
            self.b = nn.Parameter(self.a.data if tied else torch.zeros(2), False)

        def forward(self, x):
            self.a.add_(x)
            return self.b * x

    assert verdict(*(fx.symbolic_trace(Counter(tied)) for tied in (True, False))) == "different"


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: (nn.Linear(2, 2), nn.Linear(2, 2)), "reordered"),
        (lambda: (nn.BatchNorm1d(2), nn.BatchNorm1d(2)), "reordered"),
        (lambda: (nn.BatchNorm1d(2),) * 2, "different"),
        (lambda: (nn.Dropout(), nn.Dropout()), "different"),
        (lambda: (nn.Dropout().eval(), nn.Dropout()), "reordered"),
        (lambda: (nn.ReLU(inplace=True), nn.Linear(2, 2)), "different"),
    ],
)
def test_layers_swap_only_if_neither_affects_the_other(make, expected):
    class Both(nn.Module):
        def __init__(self, order):
            super().__init__()
            self.order, self.layers = order, nn.ModuleList(seeded(make))

        def forward(self, x, y):
            results = {i: self.layers[i]((x, y)[i]) for i in self.order}
            return results[0], results[1]

    assert verdict(*(fx.symbolic_trace(Both(order)) for order in ((0, 1), (1, 0)))) == expected


def calling(target, *args):
    graph = fx.Graph()
    graph.output(graph.call_function(target, (graph.placeholder("x"), *args)))
    return graph


def closure(k):
    def scale(x):
        return x * k

    return scale


def test_what_capture_cannot_see_stays_undecided():
    hooked = traced(nn.ReLU())
    hooked.get_submodule("0").register_forward_hook(lambda *args: os.environ)
    ownerless = fx.Graph()
    ownerless.output(ownerless.get_attr("weight"))
    on_meta = traced(nn.Linear(2, 2, device="meta"))
    given = traced(nn.ReLU())
    list(given.graph.nodes)[1].kwargs = {"extra": threading.Lock()}
    for graph in (hooked, given, ownerless, on_meta, calling(torch.add, threading.Lock())):
        assert verdict(graph, graph) == "undecided"
    assert verdict(calling(closure(1)), calling(closure(2))) == "different"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (torch.tensor([1.00001]), torch.tensor([1.00002])),
        (float("nan"), -float("nan")),
        ("1", 1),
        (Pair(1, 2), (1, 2)),
        (torch.sin, torch.cos),
        ("a\n# b", "a\n# c"),
    ],
)
def test_arguments_are_captured_exactly(a, b):
    assert verdict(calling(torch.add, a), calling(torch.add, a)) == "identical"
    assert verdict(calling(torch.add, a), calling(torch.add, b)) == "different"


class Branching(nn.Module):
    def __init__(self, constant=1.0, key="y"):
        super().__init__()
        self.fc, self.constant, self.key = nn.Linear(2, 2), torch.tensor(constant), key
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls.add_(1)
        with torch.no_grad():
            x = x * self.constant
        return {self.key: self.fc(x)}


def exported(seed=0, **settings):
    module = seeded(lambda: Branching(**settings), seed)
    shapes = {"x": {0: torch.export.Dim("n", max=9)}}
    return torch.export.export(module, (torch.ones(3, 2),), dynamic_shapes=shapes)


def test_exported_program_is_captured_with_its_weights_constants_and_keys():
    program = exported()
    assert verdict(program, exported()) == "identical"
    assert verdict(program.module(), program.module()) == "identical"
    for other in (exported(seed=1), exported(constant=2.0), exported(key="z")):
        assert verdict(str(program), str(other)) == "undecided"
        assert verdict(program, other) == "different"
    [change] = isoarch.compare(program, exported(constant=2.0)).changes
    assert "target='constant' data=bits:" in change.a.text
    module = program.graph_module
    assert verdict(module, module.print_readable(print_output=False)) == "identical"
    nodes = read(capture_graph(program).data, "live").nodes()
    assert any("test_live_fx.py:" in (node.source or "") for node in nodes)


def assign(a, b):
    return operator.setitem, (a, 0, 0.5), {}


STEPS = [
    *(
        lambda a, b, f=f: (f, (a, b), {})
        for f in (operator.add, operator.mul, operator.sub, operator.iadd, operator.matmul)
    ),
    *(
        lambda a, b, f=f: (f, (a, b), {})
        for f in (
            torch.maximum,
            aten.add.Tensor,
            aten.mul.Tensor,
            aten.copy_.default,
            "mul_",
            "add",
        )
    ),
    *(
        lambda a, b, f=f: (f, (a,), {})
        for f in (torch.rand_like, operator.neg, operator.pos, aten.alias.default, F.dropout)
    ),
    *(
        lambda a, b, f=f: (f, (a,), {})
        for f in ("clone", "float", "contiguous", "detach", "relu_", "normal_", "tanh")
    ),
    lambda a, b: (torch.add, (a, b), {"alpha": 3}),
    lambda a, b: (torch.neg, (a,), {"out": b}),
    lambda a, b: (operator.mul, (a, -0.0), {}),
    lambda a, b: (operator.getitem, (a, slice(None)), {}),
    lambda a, b: (getattr, (a, "data"), {}),
    lambda a, b: (F.relu, (a,), {"inplace": True}),
    lambda a, b: (F.silu, (a, False), {}),
    lambda a, b: (F.dropout, (a, 0.5, False), {}),
    assign,
]


def build(steps, order, swapped):
    """Step `i` makes value `i + 2` from two earlier ones."""
    graph = fx.Graph()
    values = {0: graph.placeholder("x"), 1: graph.placeholder("y")}
    for i in order:
        step, a, b = steps[i]
        target, args, kwargs = step(*(values[k] for k in ((b, a) if i == swapped else (a, b))))
        kind = "call_method" if isinstance(target, str) else "call_function"
        node = graph.create_node(kind, target, args, kwargs)
        values[i + 2] = node
    graph.output([values[i + 2] for i, (step, _, _) in enumerate(steps) if step is not assign])
    return fx.GraphModule(nn.Module(), graph)


def bits(module, same_input):
    torch.manual_seed(0)
    x = torch.randn(4, 4)
    y = x if same_input else torch.randn(4, 4)
    return [t.nan_to_num(7.0).view(torch.int32).tolist() for t in (*module(x, y), x, y)]


def test_commuted_or_milder_means_equal_bits():
    rng, seen = random.Random(0), collections.Counter()
    for _ in range(300):
        steps, usable = [], [0, 1]
        for i in range(rng.randint(3, 7)):
            steps.append((rng.choice(STEPS), rng.choice(usable), rng.choice(usable)))
            usable += [i + 2] * 2 * (steps[-1][0] is not assign)
        order = list(range(len(steps)))
        for at in (rng.randrange(len(steps) - 1) for _ in range(3)):
            if order[at] + 2 not in steps[order[at + 1]][1:]:
                order[at], order[at + 1] = order[at + 1], order[at]
        swapped = rng.randrange(2 * len(steps))
        a, b = build(steps, sorted(order), None), build(steps, order, swapped)
        form = rng.choice([lambda m: m, lambda m: m.code, lambda m: str(m.graph)])
        found = verdict(form(a), form(b))
        equal = all(bits(a, same) == bits(b, same) for same in (False, True))
        seen[str(found), equal] += 1
        assert equal or not found.within(isoarch.Verdict.COMMUTED), f"{a.code}\n{b.code}"
    assert seen["reordered", True] > 40 and seen["commuted", True] > 5
    assert seen["different", False] > 40


def python_calls():
    """Each public function and method, with how FX's code spells a call of it."""
    for name in dir(torch.Tensor):
        yield getattr(torch.Tensor, name), name, f"torch.Tensor.{name}"
    for module in (torch, F, torch.linalg, torch.fft, torch.special, operator):
        for name, function in sorted(vars(module).items()):
            if hasattr(function, "__name__") and not isinstance(function, type | type(torch)):
                yield function, name, qualified_name(function).replace("_operator.", "operator.")


def observed(function, extra):
    """Whether a call draws random numbers, writes its first operand, and returns its storage."""
    x, y = torch.full((2, 2), -0.5), torch.eye(2)
    state = torch.get_rng_state()
    result = function(x, *(y if arg == "y" else arg for arg in extra))
    results = result if isinstance(result, tuple | list) else [result]
    dense = [t for t in results if isinstance(t, torch.Tensor) and t.layout == torch.strided]
    return (
        not torch.equal(state, torch.get_rng_state()),
        not torch.equal(x, torch.full((2, 2), -0.5)),
        any(t.untyped_storage().data_ptr() == x.untyped_storage().data_ptr() for t in dense),
    )


@pytest.mark.filterwarnings("ignore")
def test_no_python_function_does_more_than_its_meaning_says():
    tried, wrong = 0, []
    for function, name, target in python_calls():
        for extra in ((), ("y",), (0,), (1,), (0, 1), (0.5, True), ("y", "y")):
            operands = [
                isoarch.literal(str(arg)) if arg != "y" else SSAValue("y", "") for arg in extra
            ]
            op = isoarch.Op(target, types=("",))
            said = meaning(
                isoarch.Node(op, [SSAValue("x", ""), *operands], [], (), (), 0, "", None)
            )
            if name.startswith("_") or isoarch.Effect.BARRIER in said.effects:
                break
            try:
                draws, writes, aliases = observed(function, extra)
            except Exception:
                continue
            tried += 1
            if (
                draws > bool(said.effects)
                or writes > bool(said.writes)
                or aliases > bool(said.aliases)
            ):
                wrong.append((target, extra))
    assert tried > 1000
    assert wrong == []
