"""`python -m mlpx`."""

import sys

from mlpx.cli import main

if __name__ == "__main__":
    sys.exit(main())
