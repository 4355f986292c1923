"""`jaxml.fit` against its targets and its peers, on test splits that play no part in any choice."""
