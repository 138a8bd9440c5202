"""The service layer: each operation's options, and the call into the library, shared by `commands` and `api`.

`--help` imports these modules, so they import the library only inside functions.
"""
