"""`python -m tests.speed.child MODULE FUNCTION JSON` prints the call's result as its last line."""

import importlib
import json
import sys

if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    result = getattr(importlib.import_module(module), function)(**json.loads(arguments))
    print(f"\n{json.dumps(result)}")
