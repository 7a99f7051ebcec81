"""The files of annotation tools, and our own answers, to plain records. Readers call `exports`."""
