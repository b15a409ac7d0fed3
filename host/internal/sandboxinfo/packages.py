import sys

# The working directory may hold a json.py or an email.py.
sys.path[:] = [entry for entry in sys.path if entry]

import json

try:
    from importlib.metadata import distributions
except ImportError:
    sys.exit("listing packages needs Python 3.8 or later; set PYTHON_VERSION")

found = []
for dist in distributions():
    try:
        metadata = dist.metadata
        name, version = metadata.get("Name"), metadata.get("Version")
    except Exception:  # One damaged install must not hide the rest.
        continue
    if name:
        found.append({"name": name, "version": version or ""})
print("\n" + json.dumps({"global": found}))
