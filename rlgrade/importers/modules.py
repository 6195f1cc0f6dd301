"""The modules, files and libraries that a source notebook uses, and the process that each import belongs in."""

import ast
import importlib
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from rlgrade.files import read_tree
from rlgrade.importers.records import SourceNotebook, UnsupportedTest
from rlgrade.importers.syntax import find_bound_names, parse_statement, walk_nodes
from rlgrade.source import find_absolute_imports, parse_statements, to_module_name
from rlgrade.text import format_list

_CHECK_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pytest", "hypothesis", "tqdm", "rlgrade"}
_ENGINE_LIBRARIES = {*sys.stdlib_module_names, "numpy", "gymnasium", "pytest", "hypothesis", "rlgrade"}
_IMAGE_LINK = re.compile(r"""!\[[^\]]*\]\(([^)\s]+)|src=["']([^"']+)""")


class NotebookDirectory:
    """The directory `path` of a source notebook. `modules` has the code of its Python modules, by name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        packages = [file.parent for file in path.glob("*/__init__.py")]
        files = sorted([*path.glob("*.py"), *(file for package in packages for file in package.rglob("*.py"))])
        self.modules = {to_module_name(file.relative_to(path).as_posix()): file.read_bytes() for file in files}

    def read_files(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return the files for those of `names` that are files or directories under `path`."""
        files = {}
        for name in map(Path, names):
            if not name.parts or name.is_absolute() or ".." in name.parts:
                continue
            if (self.path / name).is_file():
                files[name.as_posix()] = (self.path / name).read_bytes()
            elif (self.path / name).is_dir():
                files |= {(name / child).as_posix(): data for child, data in read_tree(self.path / name).items()}
        return files

    def read_imported_modules(self, nodes: list[ast.stmt]) -> dict[str, bytes]:
        """Return the files of the local modules that `nodes` import, directly or not."""
        names = self._find_transitive_imports(nodes)
        names += [name.partition(".")[0] for name in names]
        stems = [name.replace(".", "/") for name in names if name in self.modules]
        return self.read_files(stem + suffix for stem in stems for suffix in (".py", "/__init__.py"))

    def read_provided_files(self, source: SourceNotebook, public_nodes: list[ast.stmt]) -> dict[str, bytes]:
        """Return the files that students get, and add a note to `source` for any that they do not.

        Students get what the original tool provides, and what `public_nodes` name, but never a notebook.
        """
        constants = (node.value for node in walk_nodes(public_nodes) if isinstance(node, ast.Constant))
        texts = [value for value in constants if isinstance(value, str)]
        texts += [markdown or html for text in source.prose.values() for markdown, html in _IMAGE_LINK.findall(text)]
        names = [text for text in texts if Path(text).suffix]
        expected_names = source.public_files
        if expected_names is None:
            expected_names = sorted(path.name for path in self.path.iterdir() if not _is_ignored_by_nbgrader(path))
        if source.public_files is not None or self.path.resolve().parent.name == "source":
            names += expected_names
        private_files = self.read_files(source.private_files)
        files = {
            name: data
            for name, data in (self.read_files(names) | self.read_imported_modules(public_nodes)).items()
            if name not in private_files and not name.endswith(".ipynb")
        }
        provided_paths = {path for name in files for path in (Path(name), *Path(name).parents)}
        if omitted := format_list([name for name in expected_names if Path(name) not in provided_paths], 20):
            source.notes.append(f"Students do not get these files, which the original tool may provide: {omitted}.")
        return files

    def find_packages(self, nodes: list[ast.stmt]) -> tuple[dict[str, str], list[str]]:
        """Return the requirement for each installed library that `nodes` import, and the names of the other ones."""
        names = sorted(self._find_libraries(nodes) - _ENGINE_LIBRARIES)
        distributions = metadata.packages_distributions() if names else {}
        installed = {name: distributions[name][0] for name in names if name in distributions}
        return installed, [name for name in names if name not in installed]

    def split_imports(self, nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
        """Yield `nodes`, with one import statement for each name, also for those that a star stands for."""
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                is_star = node.names[0].name == "*"
                aliases = map(ast.alias, self._list_public_names(node.module or "")) if is_star else node.names
                yield from (ast.copy_location(ast.ImportFrom(node.module, [alias], 0), node) for alias in aliases)
            else:
                yield node

    def translate_import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        """Return `node`, which imports one name, or else an assignment that takes it from the student's process."""
        alias = node.names[0]
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
        attribute = alias.name if isinstance(node, ast.ImportFrom) else ""
        package = module.partition(".")[0]
        if module in self.modules:
            if self._can_check_import(module, attribute):
                return node
        elif package in _CHECK_LIBRARIES:
            _validate_import(module, attribute)
            return node
        if not (attribute or alias.asname):
            module = package
        path = "student['torch'].testing" if module == "torch.testing" else f"student[{module!r}]"
        [name] = find_bound_names([alias])
        return parse_statement(f"{name} = {path}.{attribute}" if attribute else f"{name} = {path}")

    def _parse_module(self, name: str) -> list[ast.stmt]:
        statements = parse_statements("module.py", self.modules.get(name, b""))
        return [statement.node for statement in statements if isinstance(statement.node, ast.stmt)]

    def _find_transitive_imports(self, nodes: list[ast.stmt]) -> list[str]:
        """Return the modules that `nodes` import, directly or through local modules."""
        names = [name for node in nodes for name in find_absolute_imports(node)]
        for name in names:
            for node in self._parse_module(name):
                names += (module for module in find_absolute_imports(node) if module not in names)
        return names

    def _find_libraries(self, nodes: list[ast.stmt]) -> set[str]:
        local_packages = {module.partition(".")[0] for module in self.modules}
        return {name.partition(".")[0] for name in self._find_transitive_imports(nodes)} - local_packages

    def _can_check_import(self, module: str, attribute: str) -> bool:
        """Return whether a check may have its own copy. A class must be the student's, so that instances are shared."""
        nodes = self._parse_module(module)
        is_class = any(isinstance(node, ast.ClassDef) and node.name == attribute for node in nodes)
        return not is_class and self._find_libraries(nodes) <= {*_CHECK_LIBRARIES, "gymnasium"}

    def _list_public_names(self, module: str) -> list[str]:
        if module in self.modules:
            statements = parse_statements("module.py", self.modules[module])
            return sorted(name for statement in statements for name in statement.bound_names)
        if module.partition(".")[0] not in _CHECK_LIBRARIES or not find_spec(module.partition(".")[0]):
            return []
        library = importlib.import_module(module)
        return [name for name in getattr(library, "__all__", vars(library)) if not name.startswith("_")]


def _validate_import(module: str, attribute: str) -> None:
    """One import that fails would keep every check in its file from running."""
    try:
        library = importlib.import_module(module)
        if attribute and not hasattr(library, attribute):
            importlib.import_module(f"{module}.{attribute}")
    except ImportError as error:
        raise UnsupportedTest(f"It needs something that is not installed: {error}.") from None


def _is_ignored_by_nbgrader(path: Path) -> bool:
    return path.name.startswith((".", "__pycache__")) or path.name == "feedback" or path.suffix in (".ipynb", ".pyc")
