"""Which class does a measured sample belong to, and how sure can one be?"""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so the command line starts without pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
