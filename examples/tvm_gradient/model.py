"""A loss that uses its input five times, so that its gradient is a sum of five terms."""

from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Loss:
    @R.function
    def main(x: R.Tensor((3, 3), "float32"), w: R.Tensor((3, 3), "float32")):
        with R.dataflow():
            gate = R.sigmoid(R.matmul(x, w))
            mixed = R.add(R.multiply(gate, x), R.tanh(x))
            loss = R.sum(R.multiply(R.subtract(mixed, x), R.exp(x)))
            R.output(loss)
        return loss
