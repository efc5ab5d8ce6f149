"""The `keepwell` command, and `python -m keepwell`."""

import sys


def main() -> None:
    # Someone is waiting for a hook, so a running server is asked before anything else is imported.
    if sys.argv[1:2] == ["hook"]:
        from keepwell.hooks import channel

        if channel.ask(sys.argv[2:]):
            return
    from keepwell.cli import run

    run()


if __name__ == "__main__":
    main()
