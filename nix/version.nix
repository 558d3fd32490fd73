builtins.head (builtins.match ''.*__version__ = "([^"]+)".*'' (builtins.readFile ../splitter/__init__.py))
