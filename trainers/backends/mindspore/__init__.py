"""The MindSpore backend."""

import os

# Read when MindSpore is first imported. Its warnings are about its own internals.
os.environ.setdefault("GLOG_v", "3")
