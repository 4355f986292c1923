"""`jaxml.fit`: a search over base models, and the ensemble of those that help."""
