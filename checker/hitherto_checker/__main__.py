"""The `hitherto` program."""

import gc
import sys

from hitherto_checker import hook_command


def main() -> None:
    if sys.argv[1:2] == ["hook"]:  # it need not wait for every other command to load
        sys.exit(hook_command.run(sys.argv[2:]))
    # Loading modules and traces makes many objects and little garbage.
    gc.set_threshold(100_000)
    from hitherto_checker import cli

    cli.main()


if __name__ == "__main__":
    main()
