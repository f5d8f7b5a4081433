"""Language-model agents that survive loops, faults and crashes.

The public surface is the names in `__init__.pyi`, each imported when it is first used, and those in
`bethink.evals`, `bethink.events`, `bethink.testing`, `bethink.train` and `bethink.cluster`.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
