"""`python -m statespeech` is the `statespeech` command."""

from statespeech.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
