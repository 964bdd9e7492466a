"""Where things live. Which package may import which is checked by `lint-imports`, from pyproject.toml."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import mpirift

PACKAGE = Path(mpirift.__file__).parent
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def defined_names(module):
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from (
                    name.id
                    for name in ast.walk(target)
                    if isinstance(getattr(name, "ctx", None), ast.Store) and isinstance(name, ast.Name)
                )


def test_at_most_eight_modules_lie_at_the_top():
    assert 0 < len(list(PACKAGE.glob("*.py"))) <= 8


def test_no_public_name_is_defined_in_two_modules():
    homes = defaultdict(set)
    for path, module in MODULES.items():
        for name in defined_names(module):
            if not name.startswith("_") and name != "logger":
                homes[name].add(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_a_class_lives_in_the_module_that_is_named_for_it():
    stems = {path.stem for path in MODULES}
    misplaced = {
        node.name: str(path)
        for path, module in MODULES.items()
        for node in module.body
        if isinstance(node, ast.ClassDef)
        and re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", node.name).lower() in stems - {path.stem}
    }
    assert misplaced == {}
