import sys

from ptrnet_fast.cli import main

sys.exit(main())
