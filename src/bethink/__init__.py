"""Language-model agents that survive loops, faults and crashes.

Each name in `__init__.pyi` is imported when first used. docs/reference.md says what is public.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
