"""A dump of each format, written for these tests, and the hashes that they must keep."""

from tests.graphs.programs import graph

JAXPR = """\
let twice = { lambda ; a:f32[4]. let b:f32[4] = mul a 2.0:f32[] in (b,) } in
{ lambda ; c:f32[4] d:f32[4,4] e:i32[]. let
    f:f32[4] = jit[name=twice jaxpr=twice] c
    g:f32[4] = dot_general[
      dimension_numbers=(([1], [0]), ([], []))
      preferred_element_type=float32
    ] d f
    h:f32[4] = cond[
      branches=(
        { lambda ; i:f32[4]. let j:f32[4] = tanh i; k:f32[4] = neg j in (k,) }
        twice
      )
    ] e g
    l:f32[2] _:f32[2] = split[axis=0 sizes=(2, 2)] h
    m:f32[10] = concatenate[dimension=0] l f
      g
  in (m, -inf:f32[]) }
"""

MLIR = """\
module @jit_f attributes {mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4xf32> loc("x")) -> (tensor<f32> {jax.result_info = "r"}) {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0:2 = call @pair(%arg0) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    %1 = stablehlo.reduce(%0#1 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    %2 = stablehlo.while(%iterArg = %1) : tensor<f32>
    cond {
      %3 = stablehlo.compare LT, %iterArg, %cst, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %3 : tensor<i1>
    } do {
      %3 = stablehlo.tanh %iterArg : tensor<f32> loc(#loc3)
      stablehlo.return %3 : tensor<f32>
    }
    return %2 : tensor<f32>
  }
  func.func private @pair(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %0 = stablehlo.negate %arg0 : tensor<4xf32> loc("model.py":9:1)
    %1 = stablehlo.negate %0 : tensor<4xf32> loc(#loc2)
    return %0, %1 : tensor<4xf32>, tensor<4xf32>
  }
}
#loc1 = loc("model.py":7:4 to :12)
#loc2 = loc("main.py":30:0)
#loc3 = loc("jit(f)/op"(callsite(#loc1 at #loc2)))
"""  # noqa: E501

HLO = """\
HloModule jit_f, entry_computation_layout={(f32[4]{0}, f32[4]{0})->(f32[], f32[4]{0})}

FileNames
1 "model.py"

FunctionNames
1 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=7 end_line=7 column=4 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%sum.1 (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %r = f32[] add(f32[] %a, f32[] %b), metadata={source_file="lib.py" source_line=3}
}

ENTRY %main.2 (x: f32[4], y: f32[4]) -> (f32[], f32[4]) {
  %y = f32[4]{0} parameter(1), sharding={devices=[2]<=[2]}
  %x = f32[4]{0} parameter(0)
  %zero = f32[] constant(0)
  %t.1 = f32[4]{0} tanh(%x), metadata={op_name="jit(f)/op" stack_frame_id=1}
  %n = f32[4]{0} negate(%y), backend_config={"a":1,"b":[]}
  %s = f32[] reduce(%t.1, %zero), dimensions={0}, to_apply=%sum.1, control-predecessors={%n, %y}
  ROOT %out = (f32[], /*index=1*/f32[4]{0}) tuple(%s, /*index=1*/%n)
}
"""

FX_GRAPH = """\
graph():
    %x : [num_users=2] = placeholder[target=x]
    %y : [num_users=1] = placeholder[target=y]
    %gelu : [num_users=1] = call_function[target=torch.ops.aten.gelu.default](args = (%x,), kwargs = {approximate: tanh})
    %mean : [num_users=1] = call_method[target=mean](args = (%y, [-1]), kwargs = {keepdim: True})
    %size : [num_users=1] = call_method[target=size](args = (%x, 0), kwargs = {})
    %getitem : [num_users=1] = call_function[target=operator.getitem](args = (%gelu, (Ellipsis, slice(1, size, None))), kwargs = {})
    %einsum : [num_users=1] = call_function[target=torch.functional.einsum](args = (ij,jk->ik, %getitem, %mean), kwargs = {})
    %to : [num_users=1] = call_method[target=to](args = (%einsum, cuda:0, torch.float16), kwargs = {})
    %pow_1 : [num_users=1] = call_function[target=operator.pow](args = (-2, %to), kwargs = {})
    %iadd : [num_users=1] = call_function[target=operator.iadd](args = (%pow_1, -inf), kwargs = {})
    %getattr_1 : [num_users=1] = call_function[target=builtins.getattr](args = (%iadd, T), kwargs = {})
    return {'out': (getattr_1, None)}
"""  # noqa: E501

FX_CODE = """\
def forward(self, x, y):
    gelu = torch.ops.aten.gelu.default(x, approximate = 'tanh')
    mean = y.mean([-1], keepdim = True);  y = None
    size = x.size(0);  x = None
    getitem = gelu[(Ellipsis, slice(1, size, None))];  gelu = size = None
    einsum = torch.functional.einsum('ij,jk->ik', getitem, mean);  getitem = mean = None
    to = einsum.to(device(type='cuda', index=0), torch.float16);  einsum = None
    pow_1 = -2 ** to;  to = None
    pow_1 += -inf;  iadd = pow_1;  pow_1 = None
    getattr_1 = iadd.T;  iadd = None
    return {'out': (getattr_1, None)}
"""

FX_PROGRAM = """\
ExportedProgram:
    class GraphModule(torch.nn.Module):
        def forward(self, p: "b8[]", x: "f32[s0, 2]"):
            # File: model.py:7 in forward, code: return cond(p, f, g, (x,))
            true_graph_0 = self.true_graph_0
            false_graph_0 = self.false_graph_0
            cond = torch.ops.higher_order.cond(p, true_graph_0, false_graph_0, (x,));  p = None
            getitem: "f32[s0, 2]" = cond[0];  cond = None
            return (getitem,)

        class true_graph_0(torch.nn.Module):
            def forward(self, x: "f32[s0, 2]"):
                # File: model.py:3 in f, code: return x.sin()
                sin: "f32[s0, 2]" = torch.ops.aten.sin.default(x);  x = None
                return (sin,)

        class false_graph_0(torch.nn.Module):
            def forward(self, x: "f32[s0, 2]"):
                # No stacktrace found for following nodes
                cos: "f32[s0, 2]" = torch.ops.aten.cos.default(x);  x = None
                return (cos,)

Graph signature:
    # inputs
    p: USER_INPUT
    x: USER_INPUT

    # outputs
    getitem: USER_OUTPUT

Range constraints: {s0: VR[2, 9]}
"""

TORCHSCRIPT = """graph(%x : Float(4), %c : bool):
  %one : int = prim::Constant[value=1]()
  %unused : Float(4) = aten::exp(%x) # net.py:3:4
  %a : Tensor, %b : Tensor = prim::FusionGroup_0(%x)
  %r : Tensor = prim::If(%c)
    block0():
      %s : Tensor = aten::add_(%a, %b, %one)
      -> (%s)
    block1():
       = prim::Print(%b)
      -> (%a)
  return (%r)
with prim::FusionGroup_0 = graph(%0 : Float(4)):
  %1 : Tensor, %2 : Tensor = aten::frexp(%0)
  return (%1, %2)
"""

TIED = graph("a = neg(x); b = neg(x); c = mul(a, b); d = mul(b, a); e = exp(x); return y")

# A release that changes one of these must change the prefix, and may have broken stored goldens.
PINNED = {
    JAXPR: "g1:9b948907f8ebdc4d10f1b54b2e7b2c6817fcec493604bff3337f44c449593e68",
    MLIR: "g1:d1c009b7604391f6a7170a2e897dd885c5769d65da92703861c75fe36a90c3d0",
    HLO: "g1:dc6b3325b239610dac7367b8e7f79359c2a0ff0b15a6bc17341099ab2e43d5e8",
    FX_GRAPH: "g1:4bf8871ff815cdcb5d7d1f714ca47ae97989a3796080222b728d6b3d90fcdc5a",
    FX_PROGRAM: "g1:85bec7589588f57c3e17149599d98ad80960ca5a2bf76fb84b5fae385b925d8b",
    TORCHSCRIPT: "g1:20a618125088cb77f4a16fd3fe51c0bdfeeaf7fd9e48785b5f62a4f546fb95f2",
    TIED: "g1:85e8d37cb0b87b4371f7833de0edbc84a9f77bc926eca6f9635745372861bf71",
}
