import sys

from tests.proof.long_run import main

if __name__ == "__main__":
    sys.exit(not main())
