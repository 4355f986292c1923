"""Which training labels a model contradicts, why it gave an answer, and how new rows differ."""

from jaxml.errors import needing_full_install

with needing_full_install():
    from jaxml.review.doubting import doubts
    from jaxml.review.drifting import drift
    from jaxml.review.explaining import Explanation, explain

__all__ = ["Explanation", "doubts", "drift", "explain"]
