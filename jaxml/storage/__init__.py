"""Model files. docs/compatibility.md specifies them, and every later release must open them."""
