"""Read what a run has written."""

import json
from pathlib import Path
from typing import Any

from mpirift.errors import InputError


def read_summary(folder: Path) -> dict[str, Any]:
    """Return the summary of the finished run in `folder`."""
    path = Path(folder) / "summary.json"
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} holds no finished run: it has no summary.json") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
