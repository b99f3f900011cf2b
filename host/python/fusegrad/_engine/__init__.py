"""The engine as Python sees it: contexts, options, ports and plans."""
