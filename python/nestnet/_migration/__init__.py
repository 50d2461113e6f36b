"""Opens older pickles: a module for each old format, with a step for each class that changed.

Each step is handed the attributes of one object. Those of the objects inside it are up to date.
"""

from nestnet._migration import format_1, format_2

__all__ = ["format_1", "format_2"]
