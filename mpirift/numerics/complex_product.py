"""Give compiled kernels the plain product of two complex numbers.

Under Python 3.14 numba's product recovers infinities from NaN, as the interpreter's does. That makes each product a
call with branches, so no loop vectorises and a likelihood takes several times as long. As in a C compiler, the
recovery is left out here only where `fastmath` is on.
"""

import operator
from typing import Any

from numba import types
from numba.cpython.numbers import complex_mul_impl
from numba.extending import lower_builtin


@lower_builtin(operator.mul, types.complex128, types.complex128)
@lower_builtin(operator.imul, types.complex128, types.complex128)
def lower_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Write the instructions for (a + ib)(c + id)."""
    if not context.fastmath:
        return complex_mul_impl(context, builder, signature, arguments)
    left, right, product = (context.make_complex(builder, types.complex128, value) for value in (*arguments, None))
    product.real = builder.fsub(builder.fmul(left.real, right.real), builder.fmul(left.imag, right.imag))
    product.imag = builder.fadd(builder.fmul(left.real, right.imag), builder.fmul(left.imag, right.real))
    return product._getvalue()
