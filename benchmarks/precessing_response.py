"""Compare the signal of a precessing source with a response, in the time domain, to LALSimulation's own polarisations.

    python benchmarks/precessing_response.py IMRPhenomXPHM --days 10

It prints the SNR of the difference in A and E, for a signal of SNR 1000 in SciRDv1 noise from 0.1 to 50 mHz. Nothing is
fitted. LAL must sample IMRPhenomTPHM finely, so that model's data are at most 40,000 total masses long.
"""

import argparse
import sys
from pathlib import Path

from mpirift.constants import DAY
from mpirift.runtime.environment import prepare_libraries

TOTAL_MASSES = 1e5, 3e5, 1e6, 3e6, 1e7, 3e7
#: The mass ratio and the two spins. In the last case the total angular momentum passes near zero and turns over.
BINARIES = {
    "nearly aligned": (0.5, (0.001, 0, 0.6), (0, 0.001, 0.2)),
    "moderate": (1 / 3, (0.4, 0.3, 0.4), (-0.2, 0.4, 0.1)),
    "both in plane": (0.8, (0.95, 0, 0), (0.3, 0.9, 0)),
    "unequal": (0.1, (0.2, 0.9, -0.2), (0.5, 0, 0.5)),
    "transitional": (0.15, (0.1, 0.05, -0.94), (0, 0.2, -0.5)),
}
_LONGEST_IN_TIME = 4e4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=["IMRPhenomXPHM", "IMRPhenomTPHM"])
    parser.add_argument("--days", type=float, default=10.0, help="of data before the merger")
    parser.add_argument("--masses", type=float, nargs="+", default=TOTAL_MASSES, help="total, in solar masses")
    parser.add_argument("--co-rotating", action="store_true", help="drop IMRPhenomTPHM's counter-rotating part; slow")
    arguments = parser.parse_args()
    prepare_libraries()
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from precessing_cases import residual_snr, tilted_source, time_scale

    residuals = []
    for total_mass in arguments.masses:
        for index, (kind, binary) in enumerate(BINARIES.items()):
            source = tilted_source(total_mass, *binary, seed=int(total_mass) + index)
            duration = arguments.days * DAY
            if arguments.model == "IMRPhenomTPHM":
                duration = min(duration, _LONGEST_IN_TIME * time_scale(source))
            residuals.append(residual_snr(arguments.model, source, duration, arguments.co_rotating))
            print(f"{total_mass:7.0e} {kind:15} {duration / DAY:6.2f} days {residuals[-1]:7.2f}", flush=True)
    print(f"{'worst':35} {max(residuals):7.2f}")


if __name__ == "__main__":
    main()
