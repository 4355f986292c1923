"""Which training labels a model contradicts, and why it gave an answer."""

from jaxml.review.doubting import doubts
from jaxml.review.explaining import Explanation, explain

__all__ = ["Explanation", "doubts", "explain"]
