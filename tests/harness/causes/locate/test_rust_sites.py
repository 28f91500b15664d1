import pytest

from isoarch.causes.locate.listed import Listed, What, sites_in
from isoarch.causes.locate.rust_sites import probes
from isoarch.session.command.probed_rustc import blamed, rendered

VALUES = set(What) - {What.ORDER, What.ARRIVAL, What.SEED}
SOURCE = """\
const WORD: usize = std::mem::size_of::<usize>();
const TWICE: usize = 2 * WORD;
const fn fixed(n: u32) -> u32 { n * 2 }
macro_rules! each { ($($t:ty),*) => {$(
    impl Bytes for $t { fn first(self) -> u8 { self.to_ne_bytes()[0] } }
)*}; }
fn main() {
    let (größe, table) = (TWICE, make());
    println!("{}", größe
        .swap_bytes());
    for key in table.keys() {}
}
"""


def found(text, wanted):
    _, sites = probes({"a.rs": text}, wanted)
    return sorted((site.line, site.what, site.callee) for site in sites.values())


@pytest.mark.parametrize("text", [SOURCE, SOURCE.replace("\n", "\r\n"), f"\ufeff{SOURCE}"])
def test_sites_are_found_inside_macros_and_a_constant_is_placed_where_it_starts(text):
    assert found(text.encode(), VALUES) == [
        (1, What.CONSTANT, "TWICE"),
        (5, What.CALL, "to_ne_bytes"),
        (8, What.CALL, "make"),
        (10, What.CALL, "swap_bytes"),
        (11, What.CALL, "keys"),
    ]
    assert found(text.encode(), {What.ORDER}) == [(11, What.ORDER, "")]


def test_no_line_moves():
    planned, _ = probes({"a.rs": SOURCE.encode()}, VALUES)
    text, _ = rendered(SOURCE.encode(), planned["a.rs"])
    pairs = zip(SOURCE.splitlines(), text.decode().splitlines(), strict=True)
    assert [number for number, (a, b) in enumerate(pairs, 1) if a != b] == [5, 7, 8, 9, 10, 11]


def test_source_that_is_cut_short_gives_no_error():
    counts = [len(found(SOURCE.encode()[:end], set(What))) for end in range(0, len(SOURCE), 3)]
    assert counts[0] == 0 < max(counts)


def test_a_refusal_costs_only_its_own_probe_until_that_has_failed():
    source = b"fn f(a: u8) { g(a + 1); g(a + 2); }\nfn h(a: u8) { g(a + 3); }"
    planned = probes({"a.rs": source}, VALUES)[0]["a.rs"]
    text, ranges = rendered(source, planned)
    span = text.index(b"+ 2"), text.index(b"+ 2") + 1

    def lost(widely):
        chosen = sorted(blamed(planned, ranges, span, widely))
        return [source[planned[at].start : planned[at].end] for at in chosen]

    assert lost(widely=False) == [b"a + 2"]
    assert lost(widely=True) == [b"{", b"a + 1", b"a + 2"]


@pytest.mark.parametrize(
    ("what", "ours", "theirs", "pair", "factor"),
    [
        (What.ARITHMETIC, "2 i32", "0 i32", (2**64 - 56, 200), "char-sign"),
        (What.HASHED, "0 b32", "0 b32", (7, 7 << 24), "byte-order"),
        (What.HASHED, "0 b32", "0 b32", (7, 8), ""),
        (What.CAST, "0 i32", "0 i32", (2**64 - 2**31, 2**31 - 1), "float-to-int"),
        (What.CAST, "0 i32", "0 i32", (9, 10), ""),
    ],
)
def test_two_values_tell_a_factor_only_where_nothing_else_fits(what, ours, theirs, pair, factor):
    listed = {0x100: Listed("a.rs", 1, "f", what, "")}
    a, b = (sites_in([f"site 1 100 {each}"], listed, VALUES, 64)[1] for each in (ours, theirs))
    assert a.shows(b, pair) == factor


def test_a_secret_among_the_keys_is_masked_before_they_are_shortened(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "k3Jd9s" * 30)
    listed = {0x100: Listed("a.go", 1, "f", What.ORDER, "")}
    listing = ["site 1 100 0 o64", f'order 2a ["name", "{secret}"]']
    shown = sites_in(listing, listed, {What.ORDER}, 64)[1].shown(0x2A)
    assert "name" in shown and "k3Jd9s" not in shown
