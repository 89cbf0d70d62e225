"""An agent improves a training script all night; you supervise it from the terminal."""

import sys
from pathlib import Path

# A wheel installs `harness` beside this package. In a clone it is under trainer/.
_TRAINER = Path(__file__).parent.parent / "trainer"
if (_TRAINER / "harness").is_dir():
    sys.path.insert(0, str(_TRAINER))
