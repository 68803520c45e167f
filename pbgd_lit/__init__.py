"""Classifiers that certify their own error rate."""

import lazy_loader

from .plumbing.moves import keep_old_paths

keep_old_paths()

# The names in __init__.pyi load on first use: scikit-learn takes a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
