import sys

from igspark.cli import main

sys.exit(main())
