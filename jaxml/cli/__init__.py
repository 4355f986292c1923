"""The `jaxml` command. Its flags are public; its modules are not.

`main`, `commands`, `flags`, `messages` and `cache` load for `--help`, so they import only click.
"""
