"""A replay as one WebP image with its frames side by side, which a page can play, pause and print without a script."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from rlgrade.model.record import Record

if TYPE_CHECKING:
    from PIL.Image import Image

_LAYOUT_TAG = 0x010E  # Exif ImageDescription.


class SpriteLayout(Record):
    """The frames of a sprite sheet, which are in row-major order."""

    frame_count: int = msgspec.field(name="count")
    width: int
    height: int
    seconds: float  # The duration of the whole replay.
    poster_index: int = msgspec.field(name="still")  # The frame to show while it is not playing.
    caption: str = ""

    @property
    def column_count(self) -> int:
        return math.ceil(math.sqrt(self.frame_count))

    @property
    def row_count(self) -> int:
        return math.ceil(self.frame_count / self.column_count)

    def get_cell(self, index: int) -> tuple[int, int]:
        """Return the column and the row of the frame at `index`."""
        return index % self.column_count, index // self.column_count


def pack_frames(frames: Sequence["Image"], seconds: float, poster_index: int, caption: str = "") -> bytes:
    """Return `frames` as a sprite sheet. `seconds`, `poster_index` and `caption` go into its SpriteLayout."""
    from PIL import Image

    width, height = frames[0].size
    layout = SpriteLayout(len(frames), width, height, seconds, poster_index, caption)
    sheet = Image.new("RGB", (width * layout.column_count, height * layout.row_count))
    for index, frame in enumerate(frames):
        column, row = layout.get_cell(index)
        sheet.paste(frame, (column * width, row * height))
    exif = Image.Exif()
    exif[_LAYOUT_TAG] = msgspec.json.encode(layout).hex()  # Exif text is ASCII.
    buffer = io.BytesIO()
    sheet.save(buffer, "WEBP", exif=exif, method=0)
    return buffer.getvalue()


def unpack_replay(replay: bytes) -> tuple[bytes, SpriteLayout]:
    """Return the sprite sheet and the layout of `replay`. An animation, which earlier releases stored, is converted."""
    from PIL import Image, ImageSequence

    image = Image.open(io.BytesIO(replay))
    if description := image.getexif().get(_LAYOUT_TAG):
        return replay, msgspec.json.decode(bytes.fromhex(description), type=SpriteLayout)
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(image)]
    seconds = sum(frame.info.get("duration", 0) for frame in frames) / 1000
    return unpack_replay(pack_frames(frames, seconds, poster_index=len(frames) - 1))
