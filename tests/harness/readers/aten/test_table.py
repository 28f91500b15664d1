"""The table of PyTorch's operators, against PyTorch."""

import pytest

from isoarch.readers.aten.table import operators
from tests.harness.support import skip_unless_ci

torch = pytest.importorskip("torch")


def test_the_table_is_what_the_installed_schemas_give():
    from tests.harness.readers.aten.schemas import TABLE, table_text

    stored, derived = TABLE.read_text(), table_text()
    if stored.partition("\n")[0] != derived.partition("\n")[0]:
        skip_unless_ci("the table was derived from another version of PyTorch")
    # Importing parts of PyTorch registers further operators.
    assert set(stored.split()) <= set(derived.split())
    assert len(operators()) > 1400


@pytest.mark.filterwarnings("ignore")
def test_no_operator_called_fresh_returns_its_input_or_changes_it():
    tried = 0
    for name, operator in operators().items():
        if name.startswith("_") or operator.effects or operator.writes or operator.aliases:
            continue
        packet = getattr(torch.ops.aten, name)
        if not (hasattr(torch.Tensor, name) or hasattr(torch.nn.functional, name)):
            continue
        for shape, rest in [((3,), ()), ((), ()), ((1,), (0,)), ((2, 2), (1,)), ((2,), ([0, 0],))]:
            x = torch.full(shape, 0.5)
            try:
                results = packet(x, *rest)
            except (RuntimeError, IndexError, TypeError, ValueError):
                continue
            tried += 1
            assert bool((x == 0.5).all()), name
            for result in results if isinstance(results, list | tuple) else [results]:
                assert not (torch.is_tensor(result) and torch._C._is_alias_of(result, x)), name
    assert tried > 300
