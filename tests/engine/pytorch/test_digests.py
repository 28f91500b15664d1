"""Each operator keeps the bits that it had in release 0.2.0, forward and backward."""

import pytest

from isoarch_kernels.torch.releases import digests
from isoarch_kernels.torch.releases.probes import PROBES
from isoarch_kernels.torch.rules import table

pytestmark = pytest.mark.filterwarnings("ignore")


def test_every_rule_has_a_digest_and_keeps_it(monkeypatch):
    applied, apply = set(), table.apply

    def noting(builder, found, *rest):
        applied.add(found.rule)
        return apply(builder, found, *rest)

    monkeypatch.setattr(table, "apply", noting)
    digests.eager._specializer.cache_clear()
    monkeypatch.setattr("isoarch_kernels.torch.mode._runners", {})
    assert digests.differences() == {}
    assert [name for name, rule in table.RULES.items() if rule not in applied] == []
    assert {name for name, cases in digests.stored().items() if cases} == set(PROBES)
