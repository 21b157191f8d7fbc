"""One module or package per file format, and the code that several formats share.

``pointmend.io.registry`` maps each suffix to its functions. A reader raises ``ValueError`` for an
invalid file, and its caller adds the path. A writer gets validated arrays and returns warnings.
"""
