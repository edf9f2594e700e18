"""The `hitherto` program."""

import gc
import sys

from hitherto_checker import hook_command

# A user's object may have work to do when it is freed, such as to flush a file.
_RUN_NO_USER_CODE = ("check", "lint", "sat", "valid", "compare")


def main() -> None:
    command = "".join(sys.argv[1:2])
    if command == "hook":  # it need not wait for every other command to load
        sys.exit(hook_command.run(sys.argv[2:]))
    # Loading modules makes many objects and little garbage, and loading traces many more.
    gc.set_threshold(1_000_000 if command == "check" else 100_000)
    from hitherto_checker import cli

    try:
        cli.main()
    finally:
        if command in _RUN_NO_USER_CODE:
            gc.freeze()  # Python then exits without freeing each object that remains


if __name__ == "__main__":
    main()
