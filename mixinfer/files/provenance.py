"""The files that a published model is read from, for a run's record, and so that no output replaces one."""

import glob
import re
from pathlib import Path

from mixinfer.files.archives import json_paths
from mixinfer.files.datacard import is_datacard, parse_card
from mixinfer.files.datacard.templates import places


def model_files(path: Path) -> list[Path]:
    """A folder's workspaces and patches, or a card and its files of shapes at every mass; else the file alone."""
    if not is_datacard(path):
        return json_paths(path)
    try:
        shapes = parse_card(path).shapes.values()
    except ValueError:  # its reader will say why, and in a scan only that point fails
        return [path]
    found = {path: None}
    for name in dict.fromkeys(each.file for each in shapes):
        # A $WORD's end is not marked, so the rest of the word matches anything too.
        patterns = (re.sub(r"\$\w*", "*", glob.escape(str(each))) for each in places(name, path.parent))
        found |= dict.fromkeys(map(Path, next(filter(None, map(sorted, map(glob.glob, patterns))), [])))
    return list(found)
