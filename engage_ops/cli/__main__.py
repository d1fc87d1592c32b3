"""`python -m engage_ops.cli`, as torchrun starts it."""

import sys

from engage_ops.cli import main

sys.exit(main())
