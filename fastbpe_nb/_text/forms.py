"""NFC, NFD, NFKC and NFKD."""

import numpy as np

from .._kernels.jit import read_only
from .._kernels.text import forms as kernels
from .._kernels.text.edits import EDIT, FULL
from .._kernels.text.forms import CHANGES, CODE_BITS, FIRST_OF_PAIR, JOINS, RANK, SECOND_OF_PAIR
from .._kernels.utf8 import PADDING
from .char_replacement import Images, members
from .char_search import find_chars, sought_chars
from .code_point_ranges import CODE_POINTS
from .edits import apply_edits, more_room
from .segments import Segments
from .unicode import code_points, table


class FormStep:
    def __init__(self, form: str) -> None:
        images = Images.stored(form[:-1] + "D")
        traits = np.zeros(CODE_POINTS, np.int32)
        marks, ranks = table("combining").T
        traits[marks] = ranks | JOINS
        pairs, changing, joining = np.zeros(0, np.int64), images.keys, marks
        if form.endswith("C"):
            firsts, seconds, composites = np.cumsum(table("composition.steps"), axis=1, dtype=np.int64)
            traits[firsts] |= FIRST_OF_PAIR
            traits[seconds] |= SECOND_OF_PAIR | JOINS
            pairs = (firsts << CODE_BITS | seconds) << CODE_BITS | composites
            changing, joining = members(code_points(f"not_in_{form}")), np.append(marks, seconds)
        places = images.bounds[:-1]
        traits[images.keys] |= traits[images.codes[places]] & (JOINS | RANK)
        traits[images.keys] |= places << kernels.PLACE_SHIFT | images.sizes << kernels.LENGTH_SHIFT
        traits[changing] |= CHANGES
        self._form = kernels.NormalFormTables(traits, images.codes, pairs)
        self._table = sought_chars(traits[: max(changing.max(), joining.max()) + 1] & (CHANGES | JOINS))

    def __call__(self, segments: Segments) -> Segments:
        found, found_count = find_chars(self._table, segments)
        if not found_count:
            return segments
        room = 3 * found_count + PADDING
        while True:
            parts, edits = np.empty(room, np.int64), np.empty(EDIT * room, np.int32)
            pool = np.empty(3 * room + PADDING, np.uint8)
            count = kernels.edit_clusters(self._form, *segments[:2], found, found_count, parts, edits, pool)
            if count != FULL:
                return apply_edits(segments, edits, count, read_only(pool))
            room = more_room(room)
