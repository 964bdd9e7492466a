"""`python -m mpirift` is the same as `mpirift`."""

import sys

from mpirift.cli import main

if __name__ == "__main__":
    sys.exit(main())
