"""`jaxml.fit`: raw rows in, and out a committee of members under a second stage."""
