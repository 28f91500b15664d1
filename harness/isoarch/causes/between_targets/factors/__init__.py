"""The table of factors between targets. Adding one is a row in a module here, named below."""

from isoarch.causes.between_targets.factors import formats, rounding, tools, widths

FACTORS = (
    formats.LONG_DOUBLE,
    widths.WORD_SIZE,
    formats.BYTE_ORDER,
    formats.NAN_BITS,
    formats.FLOAT_TO_INT,
    formats.SIGNED_ZERO,
    formats.SUBNORMALS,
    formats.CHAR_SIGN,
    widths.EXCESS_PRECISION,
    rounding.SIMD,
    rounding.LIBM,
    rounding.REDUCTION_ORDER,
    rounding.FMA,
    tools.EVALUATION_ORDER,
    tools.UNDEFINED_BEHAVIOUR,
    tools.LIBRARY_VERSION,
    tools.EMULATOR,
)
"""Of two whose signs weigh the same, the earlier is the likelier."""
