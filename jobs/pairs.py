"""`igspark pairs` under spark-submit. It takes the same arguments."""

import sys

from igspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["pairs", *sys.argv[1:]]))
