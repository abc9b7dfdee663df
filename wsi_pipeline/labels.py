"""What the names of classes say."""

import re

from .tables import same_name

_BACKGROUND = "normal background negative benign healthy control neg 0 false no none"


def is_background(label: str) -> bool:
    negated = re.match(r"(no|non|not)[ _-]", label, re.I)
    return same_name(label) in _BACKGROUND.split() or bool(negated)
