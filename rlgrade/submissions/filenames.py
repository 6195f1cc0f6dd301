"""Classifying and normalizing file names. All paths are relative, with forward slashes."""

import re
from functools import lru_cache
from posixpath import splitext

from rlgrade.source import CODE_SUFFIXES, SETTINGS_SUFFIXES

DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".odp")
TEXT_SUFFIXES = (".txt", ".md", ".html", ".htm", ".tex", ".rst", ".markdown", ".org", ".adoc", ".typ", ".rmd", ".qmd")
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".mp4", ".webm")
DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".xml")  # Either settings or the output of a run.
PICKLE_SUFFIXES = (".zip", ".pt", ".ckpt", ".pkl", ".joblib")  # Loading such a model can import a module.
MODEL_SUFFIXES = (*PICKLE_SUFFIXES, ".h5", ".keras", ".onnx", ".safetensors", ".npy", ".npz")
_SUFFIX_ALIASES = {".yml": ".yaml", ".pth": ".pt", ".pickle": ".pkl", ".hdf5": ".h5"}
_ARTIFACT = re.compile(
    r".*\.(?:pt|pth|pth?\.tar|ckpt|h5|hdf5|keras|pb|onnx|safetensors|pkl|pickle|joblib|np[yz]|index|meta|bin|model"
    r"|weights|data-\d+-of-\d+|log|out|csv|tsv|jsonl|pyc|whl|lock|yaml|yml|toml|ini|cfg)(?:\.gz)?"
    r"|events\.out\.tfevents\..*|checkpoint|makefile|dockerfile|licen[cs]e(?:\.\w+)?"
)
_JUNK_NAMES = {"__macosx", "__pycache__", "site-packages", "node_modules", "thumbs.db", "desktop.ini", "wandb"}
_EXTRA_SUFFIX = re.compile(r"(\.py|\.ipynb)(?:\.(?:txt|json|py|ipynb))+$")
_COPY_MARKER = re.compile(r"^copy[ _]of[ _]|(?: ?\(\d+\)|[- ]\d{1,2}|(?: -)? copy)+(?=\.[^.]*$)")


def get_basename(path: str) -> str:
    """Return the last component of `path`."""
    return path.rpartition("/")[2]


def get_directory_prefix(path: str) -> str:
    """Return the directory of `path` with its trailing slash, or "" at the top level."""
    return path.removesuffix(get_basename(path))


def get_depth_key(path: str) -> tuple[int, str]:
    """Return a sort key for `path` that puts shallow files before their copies in directories and archives."""
    return path.count("/"), path


def has_path_suffix(path: str, suffix: str) -> bool:
    """Return whether the last components of `path` are `suffix`."""
    return path == suffix or path.endswith("/" + suffix)


def to_working_path(path: str) -> str:
    """Return where the file at `path` would be on disk: `work.ipynb/agent.py` is written beside its notebook."""
    return re.sub(r"[^/]*\.ipynb(?:\.\w+)?/", "", path)


@lru_cache(1024)
def normalize_filename(path: str) -> str:
    """Return the basename of `path` without what browsers and LMSs add: `Agent (1).py.txt` is `agent.py`."""
    return _COPY_MARKER.sub("", _EXTRA_SUFFIX.sub(r"\1", get_basename(path).lower()))


@lru_cache(1024)
def canonicalize_filename(path: str) -> str:
    """Normalize `path`, and also unify the suffixes of one format: `Config (1).yml.txt` is `config.yaml`."""
    name = normalize_filename(path)
    if name.removesuffix(".txt").endswith(SETTINGS_SUFFIXES + DATA_SUFFIXES):
        name = normalize_filename(name.removesuffix(".txt"))
    stem, suffix = splitext(name)
    return stem + _SUFFIX_ALIASES.get(suffix, suffix)


def get_suffix(path: str) -> str:
    """Return the canonical suffix of `path`."""
    return splitext(canonicalize_filename(path))[1]


def is_junk(name: str) -> bool:
    """Return whether the file or directory `name` is hidden, a cache or a lock file."""
    is_hidden = bool(re.match(r"\.(?!\.?/)|~\$", name)) and not is_dotenv(name)
    return is_hidden or name.lower() in _JUNK_NAMES or name.endswith(".egg-info")


def is_code(path: str) -> bool:
    """Return whether `path` is a script or a notebook."""
    return normalize_filename(path).endswith(CODE_SUFFIXES)


def is_attachment(path: str) -> bool:
    """Return whether `path` is a document, text file or figure, which a reviewer can open."""
    return normalize_filename(path).endswith(DOCUMENT_SUFFIXES + TEXT_SUFFIXES + FIGURE_SUFFIXES)


def is_dotenv(path: str) -> bool:
    """Return whether `path` is a `.env` file."""
    return get_basename(path) == ".env"


def is_settings_file(path: str) -> bool:
    """Return whether `path` is in a text format that code reads."""
    return normalize_filename(path).endswith(SETTINGS_SUFFIXES + DATA_SUFFIXES) and not is_code(path)


def is_report(path: str) -> bool:
    """Return whether `path` is in a format that only people read."""
    return is_attachment(path) and not is_settings_file(path)


def is_artifact(path: str) -> bool:
    """Return whether `path` is a checkpoint, a log or a tool's file, and so is neither code nor a report."""
    return bool(_ARTIFACT.fullmatch(normalize_filename(path)))
