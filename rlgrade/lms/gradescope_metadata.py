"""Parsing the YAML file of a Gradescope export. Every scalar stays a string, so that an id keeps its zeros."""

import base64
from typing import IO, Any

import yaml
from yaml.composer import Composer


class _MetadataLoader(Composer, yaml.CBaseLoader):
    def __init__(self, stream: IO[bytes]) -> None:
        yaml.CBaseLoader.__init__(self, stream)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):  # YAML lets an anchor be defined again, but PyYAML does not.
            self.anchors.pop(event.anchor, None)
        node = super().compose_node(parent, index)
        if isinstance(index, yaml.ScalarNode) and index.value in (":history", ":results"):
            return index  # Old results are most of the file, and need not stay in memory.
        return node


for _tag in ("!binary", "tag:yaml.org,2002:binary"):  # Ruby writes some non-ASCII names in base64.
    _MetadataLoader.add_constructor(_tag, lambda _, node: base64.b64decode(node.value).decode(errors="replace"))


def read_metadata(stream: IO[bytes]) -> dict[str, Any]:
    """Return the entries in `stream` by directory name."""
    return dict(yaml.load(stream, _MetadataLoader).items())
