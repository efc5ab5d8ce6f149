"""The `keepwell` command, and `python -m keepwell`."""


def main() -> None:
    from keepwell.cli import run

    run()


if __name__ == "__main__":
    main()
