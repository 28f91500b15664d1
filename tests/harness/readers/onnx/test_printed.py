"""Models as the onnx-ir package prints them."""

import pytest

from tests.harness.support.graphs import edited, error_of, verdict

PRINTED = """\
<
    ir_version=10,
    opset_imports={'': 18},
    producer_name='pytorch',
>
graph(
    name=net,
    inputs=(
        %"x"<FLOAT,[N,2]>,
        %"flag"<BOOL,[]>
    ),
    outputs=(
        %"y"<FLOAT,[N,2]>
    ),
    initializers=(
        %"axes"<INT64,[1]>{Tensor<INT64,[1]>(array([1]), name='axes')}
    ),
) {
    0 |  # first
         %"a"<?,?> ⬅️ ::Clip(%"x", None, %"x")
    1 |  # second
         %"b"<?,?> ⬅️ ::ReduceSum(%"x", %"axes"{[1]}) {keepdims=1, note='a, }'}
    2 |  # third
         %"y"<FLOAT,[N,2]> ⬅️ ::If(%"flag") {then_branch=
             graph(
                 name=yes,
                 inputs=(

                 ),
                 outputs=(
                     %"r"<?,?>
                 ),
             ) {
                 0 |  # :anonymous_node:139634509049648
                      %"r"<?,?> ⬅️ ::Add(%"a", %"b")
                 return %"r"<?,?>
             }}
    return %"y"<FLOAT,[N,2]>
}
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("139634509049648", "140000000000000", "identical"),
        ('"a"', '"clipped"', "renamed"),
        ('Add(%"a", %"b")', 'Add(%"b", %"a")', "commuted"),
        ('"y"', '"z"', "different"),
        ("keepdims=1", "keepdims=0", "different"),
        ("array([1])", "array([0])", "different"),
        ("18", "17", "different"),
    ],
)
def test_what_onnx_ir_prints_is_read(old, new, expected):
    assert verdict(PRINTED, edited(PRINTED, old, new)) == expected


def test_onnx_irs_nodes_may_move_and_its_floats_are_hidden():
    lines = PRINTED.splitlines(keepends=True)
    assert (
        verdict(PRINTED, "".join([*lines[:18], *lines[20:22], *lines[18:20], *lines[22:]]))
        == "reordered"
    )
    floats = PRINTED.replace("INT64", "FLOAT")
    assert verdict(floats, floats) == "undecided"
    assert error_of(PRINTED[:-40]).line == 36


@pytest.mark.slow
def test_onnx_ir_still_prints_that_way():
    ir, parser = pytest.importorskip("onnx_ir"), pytest.importorskip("onnx.parser")

    def printed(name):
        model = parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 17, "l" : 1]>
            g (float[N, 2] a) => (float[N, 2] y) {{ p, q = Split<axis = 1>(a) y = l.f<k = 0.1>(p) }}
            <domain: "l", opset_import: ["" : 17]> f<k>(v) => (r)
            {{ r = {name}<alpha: float = @k>(v) }}
        """)
        return str(ir.serde.deserialize_model(model))

    assert [verdict(printed("Elu"), printed(name)) for name in ("Elu", "Celu")] == [
        "identical",
        "different",
    ]
