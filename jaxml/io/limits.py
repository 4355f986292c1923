"""The largest inputs that are read. Each is above real data and low enough to reject cheaply."""

MAX_FEATURES = 100_000_000
MAX_COLUMNS = 1_000_000  # of a CSV or ARFF file, where each one has a name
MAX_LABELS = 1_000_000
MAX_LINE = 32 * 2**20  # characters
MAX_JSON_LINE = 2**30  # of a .json file, which is often all on one
MAX_DENSE_CELLS = 1_000_000_000  # of dense features that are made from sparse rows

# Compressed input may expand this many times, or to its allowance if that is more. Arrays get
# more than text because a dense matrix of mostly zeros is usual there, and its size is known ahead.
MAX_EXPANSION = 200
STREAM_ALLOWANCE = 64 * 2**20
ARRAY_ALLOWANCE = 2**30
CELL_ALLOWANCE = 2**25  # cells that sparse ARFF rows fill in, such as categories or a dense X
MAX_LABEL_XML = 64 * 2**20
