"""A dump of each format, written for these tests, and the hashes that they must keep."""

from tests.harness.support.programs import graph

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

LLVM = """\
source_filename = "sum.c"
target triple = "x86_64-pc-linux-gnu"

%struct.S = type { i32, float }

@.str = private constant [4 x i8] c"%d;\\00", align 1
@a = internal global i32 0
@b = internal global i32 0

; Function Attrs: nounwind
define i32 @sum(ptr %p, i32 %count) #1 {
entry:
  br label %loop

loop:                                             ; preds = %loop, %entry
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %s = phi float [ 0.000000e+00, %entry ], [ %t, %loop ]
  %at = getelementptr inbounds %struct.S, ptr %p, i32 %i, i32 1
  %x = load float, ptr %at, align 4, !tbaa !3
  %t = fadd fast float %s, %x, !dbg !7
  %next = add nsw i32 %i, 1
  %last = icmp eq i32 %next, %count
  br i1 %last, label %done, label %loop, !llvm.loop !5

done:
  store i32 1, ptr @a
  switch i32 %count, label %end [
    i32 1, label %one
  ]

one:
  %printed = tail call i32 (ptr, ...) @printf(ptr @.str, float %t)
  store i32 %printed, ptr @b
  br label %end

end:
  %r = call i32 @even(i32 %count)
  ret i32 %r
}

define internal i32 @even(i32 %k) {
  %v = call i32 @odd(i32 %k)
  ret i32 %v
}

define internal i32 @odd(i32 %k) {
  %v = call i32 @even(i32 %k)
  ret i32 %v
}

declare i32 @printf(ptr, ...)

attributes #1 = { nounwind "target-cpu"="generic" }

!3 = !{!4, !4, i64 0}
!4 = !{!"float"}
!5 = distinct !{!5, !6}
!6 = !{!"llvm.loop.mustprogress"}
!7 = !DILocation(line: 7, column: 3, scope: !8)
!8 = distinct !DISubprogram(name: "sum", file: !9, line: 1)
!9 = !DIFile(filename: "sum.c", directory: "/")
"""

TRITON = """\
#blocked = #ttg.blocked<{sizePerThread = [1], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @scale(%in: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f32>, %n: i32) {
    %c1 = arith.constant 1 : i32
    %pid = tt.get_program_id x : i32
    %range = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32, #blocked>
    %one = arith.constant 1.000000e+00 : f32
    %inside = arith.cmpi slt, %pid, %n : i32
    cf.cond_br %inside, ^work, ^skip
  ^work:  // pred: ^bb0
    %p = tt.addptr %in, %pid : !tt.ptr<f32>, i32
    %q = tt.addptr %out, %pid : !tt.ptr<f32>, i32
    %x = tt.load %p : !tt.ptr<f32>
    %y = tt.load %q : !tt.ptr<f32>
    %product = arith.mulf %x, %y : f32 loc(#loc1)
    %sum = scf.for %k = %pid to %n step %c1 iter_args(%acc = %one) -> (f32)  : i32 {
      %next = arith.addf %acc, %product : f32
      scf.yield %next : f32
    }
    %old = tt.load %in : !tt.ptr<f32>
    tt.store %q, %sum : !tt.ptr<f32>
    %more = arith.addi %pid, %c1 : i32
    tt.return
  ^skip:
    tt.return
  }
}
#loc1 = loc("kernel.py":9:4)
"""  # noqa: E501

TVM = """\
# from tvm.script import ir as I
# from tvm.script import relax as R

size = TypeVar("size")
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scale(A: T.Buffer((size,), "float32"), B: T.Buffer((size,), "float32")):
        T.func_attr({"a": 1, "b": 2})
        # with T.sblock("root"):
        tmp = T.alloc_buffer((1,))
        tmp[0] = T.float32(1.5)
        B[0] = T.float32(0.0)
        B[1] = A[0]
        for i in range(size):
            with T.sblock("compute"):
                v_i = T.axis.spatial(size, i)
                B[v_i] = (A[v_i] * T.float32(2.0)) * tmp[0]

    @R.function
    def main(x: R.Tensor((size,), dtype="float32"), y: R.Tensor((size,), dtype="float32"), c: R.Tensor((), dtype="bool")) -> R.Tensor:
        cls = Module
        R.func_attr({"num_input": 1})
        with R.dataflow():
            lv: R.Tensor((size,), dtype="float32") = R.exp(x)
            lv1 = R.call_tir(cls.scale, (y,), out_ty=R.Tensor((size,), dtype="float32"))
            gv: R.Tensor((size,), dtype="float32") = R.add(lv, lv1)
            lv2 = R.nn.softmax(gv, axis=-1)
            R.output(gv, lv2)
        R.print(gv, format="a")
        R.print(gv, format="b")
        if c:
            r = lv2
        else:
            r = R.negative(gv)
        return r
"""  # noqa: E501

TIED = graph("a = neg(x); b = neg(x); c = mul(a, b); d = mul(b, a); e = exp(x); return y")

# A release that changes one of these must change the prefix, and may have broken stored goldens.
PINNED = {
    JAXPR: "g2:f067454e0068b0d00027a95016cee6d789f48e319d2b26cb9817d14ab935b263",
    MLIR: "g2:1b67de485d039b687f883468b4d49d1d0abb510690c5e7f967e690f3ada060a2",
    HLO: "g2:8e056d864ddb868a2b265fa851a4df67c74efe5a4bbb77d46ce56f99f947f036",
    FX_GRAPH: "g2:32560661c87a35e6c02ce8bff1859861f65e8874ab9e4f6a4748916cf248105e",
    FX_PROGRAM: "g2:aa1dc7234bd4fde8ea28d84733d67c9fd7148647f29dd119600ef156733243b3",
    TORCHSCRIPT: "g2:443683e51d8d60ed6a6f6272ce626712616608ce6ff9321139059ee66dc26986",
    LLVM: "g2:923e15a0da549e42c01bab7421ba6adaf907e2431dc11386965b387b7af62bb0",
    TRITON: "g2:5b427b63791709114af36a60763e59ef0f0edfb34fbc132aada3101a34fee463",
    TVM: "g2:b14e1fd6ed2924536466ac30cd32371053fb9f86bf8f89269ae256ccfff5bdf6",
    TIED: "g2:5b2e7815dc685206a2924584af08c2d4f46242ef10e64109d1f28d3305aa0366",
}
