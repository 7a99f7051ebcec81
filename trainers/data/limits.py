"""Bounds far above real use. Past one, a source is refused before it fills the memory."""

MIB = 1 << 20

FILE_BYTES = 1024 * MIB  # on disk, and after unpacking
UNPACK_RATIO = 200  # text packs to a tenth or so
UNPACK_RATIO_FROM = 64 * MIB  # below this size any ratio is harmless
RECORD_CHARACTERS = 16 * MIB
JSON_DEPTH = 100
COLUMNS = 20_000
CELLS = 100_000_000
SPARSITY = 200  # cells of a table of records for each one that is filled
CLASSES = 10_000
CATEGORIES = 10_000  # a column with more is hashed


def unpacked_bytes(packed_bytes: int) -> int:
    """Return the most that a compressed file of this size may unpack to."""
    return min(FILE_BYTES, max(UNPACK_RATIO_FROM, packed_bytes * UNPACK_RATIO))
