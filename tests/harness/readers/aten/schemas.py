"""Derives readers/aten/operators.txt from the schemas of the installed PyTorch.

    python -m tests.harness.readers.aten.schemas

A change to that file can change canonical texts, and so calls for a new hash prefix.
"""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

import torch

import isoarch.readers.aten

TABLE = Path(isoarch.readers.aten.__file__).with_name("operators.txt")

# Schemas don't say whether a composite returns its input (dropout and einsum can). These never do.
FRESH = re.compile(
    r"_?conv(olution|[123]d|_transpose[123]d)|(bi)?linear|matmul|(log_)?softmax|log_sigmoid"
    r"|(layer|group|batch|instance|rms)_norm|(adaptive_)?(max|avg)_pool[123]d|square|selu|relu6"
    r"|prelu|scaled_dot_product_attention|(true_)?divide|multiply|subtract|negative|absolute|clip"
    r"|where|mean|sum|var|std|max|min|norm|outer|pad|repeat|tile|one_hot|cat|concat|stack|argsort"
    r"|\w+_loss|\w+_like|\w+_backward|zeros|ones|empty|full|randn?|tensor|(lstm|gru)(_cell)?"
    r"|__(and|or|xor)__|scatter|gather|index_(select|add|copy|fill)|cumsum|cumprod|prod|all|any"
    r"|sort|logsumexp|floor_divide|upsample_\w+|isfinite|addmm|embedding"
)
UNMARKED_VIEWS = re.compile(r"_?unsafe_(view|split\w*|chunk)|lift\w*(?<!_copy)|dequantize|data")
# They touch the generator, autograd's tape or the process, and their schemas don't say so.
BARRIERS = re.compile(
    r"\w*seed|_?backward|grad|wait|save|from_file|_cufft_\w+|cuda|set_|\w*rnn_dropout\w*"
)
REPORTS = re.compile(r"\w*assert\w*|warn|_print|\w*sym_constrain\w*|\w*check_errors")
STATISTICS = ("running_mean", "running_var", "running_min", "running_max")
SWITCHES = ("train", "training", "use_input_stats", "dropout_p")


def is_generic(schema):
    """Whether it is an operation on a list or a dictionary, not on a tensor."""
    first = str(schema.arguments[0].type) if schema.arguments else ""
    return bool(re.match(r"List|Dict|t$", first)) and not in_dispatcher(schema)


def full_name(schema):
    return f"{schema.name}.{schema.overload_name}".rstrip(".")


def in_dispatcher(schema):
    return torch._C._dispatch_has_kernel(full_name(schema))


def is_composite(schema):
    key = "CompositeImplicitAutograd"
    return not in_dispatcher(schema) or torch._C._dispatch_has_kernel_for_dispatch_key(
        full_name(schema), key
    )


def is_random(name, schema):
    overload = getattr(getattr(torch.ops.aten, name), schema.overload_name or "default")
    generator = any("Generator" in str(argument.type) for argument in schema.arguments)
    return generator or torch.Tag.nondeterministic_seeded in overload.tags


def written(argument):
    return argument.alias_info is not None and argument.alias_info.is_write


def facts_of(name, schema):
    """The facts of one overload. readers/aten/table.py says what each means."""
    arguments = list(enumerate(schema.arguments))
    outs = [a.name for _, a in arguments if written(a) and a.kwarg_only]
    writes = [i for i, a in arguments if written(a) and not a.kwarg_only]
    if outs:
        return {f"out={len(arguments)}:{'+'.join(outs)}"}
    if BARRIERS.fullmatch(name):
        return {"barrier"}
    if is_generic(schema):
        return {"container", *(["container-writes"] if writes else [])}
    facts = {f"writes={i}" for i in writes}
    if not schema.returns and not writes:
        facts.add("io" if REPORTS.fullmatch(name) else "barrier")
    if re.fullmatch(r".*[^_]_", name) and not writes:
        facts.add("barrier")
    if is_random(name, schema):
        facts.add("random")
    if "backward" not in name and not re.search("no_training|no_update|functional", name):
        facts |= {f"updates={i}" for i, a in arguments if a.name in STATISTICS and not written(a)}
    if any(fact.startswith(("random", "updates")) for fact in facts):
        facts |= {f"switch={i}:{a.name}" for i, a in arguments if a.name in SWITCHES}
    if any(result.alias_info for result in schema.returns):
        facts |= {f"aliases={i}" for i, a in arguments if a.alias_info}
    elif any("Tensor" in str(result.type) for result in schema.returns) and (
        UNMARKED_VIEWS.fullmatch(name) or (is_composite(schema) and not FRESH.fullmatch(name))
    ):
        facts |= {f"aliases={i}" for i, a in arguments if "Tensor" in str(a.type)}
    return facts


def table_text():
    facts = defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        space, _, name = schema.name.partition("::")
        if space == "aten":
            facts[name] |= facts_of(name, schema)
    groups = defaultdict(list)
    for name in sorted(facts):
        groups[" ".join(sorted(facts[name])) or "pure"].append(name)
    version = torch.__version__.partition("+")[0]
    lines = [
        f"# Derived from PyTorch {version}'s schemas by tests/harness/readers/aten/schemas.py."
    ]
    for group, names in sorted(groups.items()):
        wrapped = textwrap.wrap(" ".join(names), 100, initial_indent="  ", subsequent_indent="  ")
        lines += [group, *wrapped]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table_text())
