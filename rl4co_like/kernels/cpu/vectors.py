"""A SIMD vector type for numba, and the operations on it.

numba's own vectoriser gives up on the short loops of attention. These intrinsics emit LLVM vector
instructions directly, which LLVM lowers for whichever processor it finds. Memory is reached through raw
pointers, so nothing here checks bounds: callers validate shapes before they launch a kernel.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# What a value is while numba compiles; Python never holds one.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

_features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _features else 8
"""Floats per vector. Sixteen lanes would spill the registers of a processor without AVX-512."""
HAS_BFLOAT16 = "+avx512bf16" in _features
"""Whether one instruction multiplies and adds two pairs of bfloat16 in each lane."""
HAS_MATRIX_UNIT = "+amx-bf16" in _features
BLOCK = 8
"""Accumulators per inner loop: enough to hide the latency of a multiply-add."""
ADJACENT = tuple(range(BLOCK))

INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)


class _VectorType(types.Type):
    pass


register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))
vector = _VectorType("rl4co_like.vector")
_block = types.UniTuple(vector, BLOCK)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic from `emit(builder, *values)`.

    A parameter of None takes any type, and a result of None is the type of the first argument. A number
    given for a vector fills every lane.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            converted = []
            for value, given, wanted in zip(
                cgutils.unpack_tuple(builder, values[0]), signature.args[0], parameters, strict=True
            ):
                if wanted is vector and given is not vector:
                    value = emit_fill(builder, context.cast(builder, value, given, types.float32))
                elif wanted is not None:
                    value = context.cast(builder, value, given, wanted)
                converted.append(value)
            emitted = emit(builder, *converted)
            return context.get_dummy_value() if emitted is None else emitted

        def resolve(typing_context: Any, *given: Any) -> Any:
            return (result or given[0])(types.StarArgTuple.from_types(given)), generate

        resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(resolve)

    return decorate


def emit_shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(INTS, order))


def emit_fill(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), scalar, INT(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [value] * LANES)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments)


def emit_multiply_add(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    # fmuladd, unlike fma, does not become a library call on a processor without the instruction.
    return _call(builder, "fmuladd", first, second, addend)


def emit_offset(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count], inbounds=True)


def emit_row(builder: Any, pointer: Any, stride: Any, index: int) -> Any:
    return emit_offset(builder, pointer, builder.mul(stride, stride.type(index)))


def _paired(builder: Any, *tuples: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, each) for each in tuples), strict=True)


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)


@instruction(None, None, types.int64)
def at(builder: Any, pointer: Any, count: Any) -> Any:
    """`pointer`, moved on by `count` elements."""
    return emit_offset(builder, pointer, count)


@instruction(types.UniTuple(types.CPointer(types.float32), 20), None, types.int64)
def split_memory(builder: Any, pointer: Any, span: Any) -> Any:
    """Twenty buffers of `span` floats each, from `pointer` on."""
    return cgutils.pack_array(builder, [emit_row(builder, pointer, span, index) for index in range(20)])


@instruction(types.CPointer(types.int64), None)
def as_indices(builder: Any, pointer: Any) -> Any:
    """The same memory, as 64-bit integers."""
    return builder.bitcast(pointer, ir.IntType(64).as_pointer())


@instruction(types.CPointer(types.int32), None)
def as_words(builder: Any, pointer: Any) -> Any:
    """The same memory, as 32-bit integers."""
    return builder.bitcast(pointer, INT.as_pointer())


@instruction(types.boolean, None)
def present(builder: Any, pointer: Any) -> Any:
    """False for the null pointer that stands for an absent tensor."""
    return cgutils.is_not_null(builder, pointer)


@instruction(types.void, None)
def prefetch(builder: Any, pointer: Any) -> None:
    """Start fetching a cache line. Any address is safe."""
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, INT(0), INT(3), INT(1)])  # To read, into the first level, as data.


@instruction(types.int64, None)
def take_ticket(builder: Any, counter: Any) -> Any:
    """Atomically add one to a counter, and return what it held."""
    return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "monotonic")


@instruction(vector, None, types.int64)
def load(builder: Any, pointer: Any, index: Any) -> Any:
    """The `index`-th vector after `pointer`."""
    return emit_load(builder, emit_row(builder, pointer, index, LANES))


@instruction(types.void, None, types.int64, vector)
def store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    """Write the `index`-th vector after `pointer`."""
    emit_store(builder, emit_row(builder, pointer, index, LANES), value)


@instruction(vector, vector)
def fill(builder: Any, value: Any) -> Any:
    """A number in every lane."""
    return value


@instruction(vector, vector, vector, vector)
def multiply_add(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`."""
    return emit_multiply_add(builder, first, second, addend)


@instruction(vector, vector, vector)
def maximum(builder: Any, first: Any, second: Any) -> Any:
    """Per lane, the larger. Where either is NaN, the second."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@instruction(vector, vector, vector, vector, vector)
def where_greater(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Per lane, `then if left > right else otherwise`."""
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


@instruction(vector, types.int32, vector, vector)
def where_bit(builder: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    """Per lane, `then` if that bit of `bits` is set, else `otherwise`."""
    lanes = builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
    return builder.select(lanes, then, otherwise)


@instruction(vector, vector)
def square_root(builder: Any, value: Any) -> Any:
    return _call(builder, "sqrt", value)


@instruction(vector, vector)
def exponential(builder: Any, value: Any) -> Any:
    """exp to a relative 3e-7, for arguments below 80. Zero below -40, which keeps slow denormals away."""
    # Adding 1.5 * 2**23 rounds to a whole number, and leaves it in the low bits.
    rounder = constant(12582912.0)
    shifted = emit_multiply_add(builder, value, constant(1.4426950408889634), rounder)
    rest = emit_multiply_add(builder, builder.fsub(shifted, rounder), constant(-0.6931471805599453), value)
    series = constant(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = emit_multiply_add(builder, series, rest, constant(coefficient))
    exponent = builder.add(builder.bitcast(shifted, INTS), ir.Constant(INTS, [127] * LANES))
    power = builder.bitcast(builder.shl(exponent, ir.Constant(INTS, [23] * LANES)), _FLOATS)
    negligible = builder.fcmp_ordered("<", value, constant(-40.0))
    return builder.select(negligible, constant(0.0), builder.fmul(series, power))


@instruction(_block, vector)
def fill_block(builder: Any, value: Any) -> Any:
    """`BLOCK` accumulators that start at `value`."""
    return cgutils.pack_array(builder, [value] * BLOCK)


@instruction(types.UniTuple(types.int64, BLOCK), types.int64, types.int64, types.int64)
def row_offsets(builder: Any, first: Any, last: Any, stride: Any) -> Any:
    """Where `BLOCK` rows start. Those past `last` repeat it, so it is then written twice."""
    rows = [builder.add(first, first.type(index)) for index in range(BLOCK)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    return cgutils.pack_array(builder, [builder.mul(row, stride) for row in rows])


@instruction(_block, None, None, None, vector)
def add_products(builder: Any, block: Any, pointer: Any, offsets: Any, factor: Any) -> Any:
    """`block[i] + pointer[offsets[i]] * factor` for each accumulator."""
    sums = [
        emit_multiply_add(
            builder, emit_fill(builder, builder.load(emit_offset(builder, pointer, offset))), factor, total
        )
        for total, offset in _paired(builder, block, offsets)
    ]
    return cgutils.pack_array(builder, sums)


class _Bfloats(ir.Type):
    """A vector of two bfloat16 in each lane, which llvmlite has no name for."""

    def _to_string(self) -> str:
        return f"<{2 * LANES} x bfloat>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloats)

    def __hash__(self) -> int:
        return 0


def _pair(builder: Any, low: Any, high: Any) -> Any:
    half, shift, upper = (ir.Constant(INTS, [number] * LANES) for number in (0x8000, 16, -0x10000))
    low, high = (builder.add(builder.bitcast(each, INTS), half) for each in (low, high))
    return builder.bitcast(builder.or_(builder.lshr(low, shift), builder.and_(high, upper)), _FLOATS)


@instruction(vector, vector, vector)
def pair_lanes(builder: Any, first: Any, second: Any) -> Any:
    """Both vectors rounded to bfloat16, with each lane holding its number of both."""
    return _pair(builder, first, second)


@instruction(vector, vector, vector)
def pair_neighbours(builder: Any, first: Any, second: Any) -> Any:
    """Both vectors rounded to bfloat16, one after the other."""
    return _pair(builder, *(emit_shuffle(builder, first, second, [*range(i, 2 * LANES, 2)]) for i in (0, 1)))


@instruction(_block, None, None, None, vector)
def add_pair_products(builder: Any, block: Any, pointer: Any, offsets: Any, factor: Any) -> Any:
    """`add_products` for pairs of bfloat16, with sums in float32. It needs `HAS_BFLOAT16`, or gives NaN."""
    if not HAS_BFLOAT16:
        return cgutils.pack_array(builder, [constant(float("nan"))] * BLOCK)
    signature = ir.FunctionType(_FLOATS, [_FLOATS, _Bfloats(), _Bfloats()])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512bf16.dpbf16ps.512")
    sums = []
    for total, offset in _paired(builder, block, offsets):
        pairs = factor, emit_fill(builder, builder.load(emit_offset(builder, pointer, offset)))
        sums.append(builder.call(function, [total, *(builder.bitcast(each, _Bfloats()) for each in pairs)]))
    return cgutils.pack_array(builder, sums)


@instruction(_block, None, None, vector)
def add_vectors(builder: Any, block: Any, pointer: Any, factor: Any) -> Any:
    """`block[i] + load(pointer, i) * factor` for each accumulator."""
    sums = [
        emit_multiply_add(
            builder, emit_load(builder, emit_offset(builder, pointer, INT(index * LANES))), factor, total
        )
        for index, total in enumerate(cgutils.unpack_tuple(builder, block))
    ]
    return cgutils.pack_array(builder, sums)


@instruction(types.int64, vector)
def positive_bits(builder: Any, value: Any) -> Any:
    """A bit for each lane that is positive or NaN."""
    lanes = builder.fcmp_unordered(">", value, constant(0.0))
    return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))


@instruction(types.int64, types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest bit that is set. One must be."""
    return builder.cttz(word, cgutils.true_bit)


@instruction(types.void, None, None, None)
def store_block(builder: Any, pointer: Any, offsets: Any, block: Any) -> None:
    """Write each accumulator at its offset from `pointer`."""
    for total, offset in _paired(builder, block, offsets):
        emit_store(builder, emit_offset(builder, pointer, offset), total)


@instruction(types.void, None, None, None)
def add_block(builder: Any, pointer: Any, offsets: Any, block: Any) -> None:
    """Add each accumulator to the vector at its offset from `pointer`. Offsets may repeat."""
    for total, offset in _paired(builder, block, offsets):
        target = emit_offset(builder, pointer, offset)
        emit_store(builder, target, builder.fadd(emit_load(builder, target), total))


def _define_operator(name: str, opcode: str) -> None:
    apply = instruction(vector, vector, vector)(lambda builder, a, b: getattr(builder, opcode)(a, b))

    def implement(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if vector in (left, right) else None

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        overload(function, strict=False)(implement)


for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_names)
