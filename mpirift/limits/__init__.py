"""The limits on SNR and memory, for code at any level. `inputs.limits` adds the file's name to their errors."""

from mpirift.errors import InputError
from mpirift.limits.memory import free_memory

#: Runs converge up to SNR 3e6, ever more slowly, and fail from about 1e7, where a double resolves ln L only to 0.01.
MAX_SNR = 1e6
#: Smaller needs (bytes) are not worth reading the kernel's accounts for.
_SMALL = 5e7


class LimitError(InputError):
    """A run would exceed a limit. The message begins with the section and key that are to blame."""


def check_snr(snr: float, setting: str = "[data]") -> None:
    """Raise LimitError if a signal is too loud to be analysed."""
    if snr > MAX_SNR:
        raise LimitError(
            f"{setting}: the signal has an SNR of about {snr:.2g}, above the limit of {MAX_SNR:.0e}; LISA's loudest "
            "sources reach about 1e5. Check that distances are in Mpc, and the units of the data and the PSD"
        )


def require_memory(n_bytes: float, setting: str, task: str, remedy: str) -> None:
    """Raise LimitError unless this process may take `n_bytes` more for the `task`."""
    if n_bytes > _SMALL and n_bytes > (free := free_memory()).n_bytes:
        raise LimitError(
            f"{setting}: {task} needs about {n_bytes / 1e9:.3g} GB of memory, and {free.n_bytes / 1e9:.3g} GB are "
            f"free {free.where}; {remedy}, or give the job more memory"
        )
