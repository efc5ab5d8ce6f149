"""The sizes past which an import is refused. `docs/import-export.md` lists them for users."""

# One line or one JSON record, such as a whole conversation.
RECORD_CHARS = 50_000_000
# Its brackets and commas: parsed, each value takes up to a hundred bytes however short its text.
RECORD_VALUES = 2_000_000
FILES = 200_000
UNPACKED_BYTES = 10_000_000_000
# Real exports shrink by less than 50 to 1.
UNPACKED_RATIO = 500
UNPACKED_BYTES_AT_ANY_RATIO = 50_000_000
