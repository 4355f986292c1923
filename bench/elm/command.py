"""The stream learner OSML-ELM, beside its paper's figures, pyoselm and river."""

from bench.elm.exactness import exactness
from bench.elm.paper import paper
from bench.elm.quality import quality
from bench.elm.speed import speed

PARTS = {part.__name__: part for part in (paper, speed, quality, exactness)}
