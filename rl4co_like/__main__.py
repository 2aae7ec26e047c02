"""`python -m rl4co_like` is the `rl4co-like` command."""

import sys

from rl4co_like.cli import main

if __name__ == "__main__":
    sys.exit(main())
