"""[likelihood]: how the sum over frequency is done."""

from dataclasses import dataclass

from mpirift.config import values
from mpirift.config.keys import key


@dataclass(frozen=True)
class LikelihoodSection:
    """`full` visits every Fourier bin at every grid point."""

    sum: str = key(values.choice("compressed", "full"), "compressed")
