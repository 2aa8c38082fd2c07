"""A batch's way through the word cache, for one short text, in one call, and in another if it has new words."""

from ..jit import Bytes, Int32s, Int64s, i64, kernel
from ..text.automaton import Automaton, match_at
from ..text.word_table import NEW_BEGINS, NEW_ENDS, NEW_NUMBERS, NEW_ROWS, Table, find_words
from ..words import Words
from .word_cache import gather_ids, store_ids

IDS, BEGINS, ENDS, NUMBERS, ID_ENDS, COVERED, ROWS = range(NEW_ROWS, NEW_ROWS + 7)
"""The rows of the scratch space, after those of the new words. Each has room for the text's ids."""
WORD_COUNT, SPILLED = range(2)


@kernel
def look_up_sentence(
    automaton: Automaton, table: Table, spill: Int32s, scratch: Int32s, state: Int64s, text: Bytes, size: int
) -> int:
    """Split by a pattern that matches all of any text. Return the number of IDS or, negated, of the new words."""
    count = at = 0
    while at < size:
        scratch[BEGINS, count] = at
        scratch[ENDS, count] = at = match_at(automaton, text, 0, at, size)[0]
        count += 1
    state[WORD_COUNT], numbers = count, scratch[NUMBERS][:count]
    new = find_words(table, Words(text, scratch[BEGINS][:count], scratch[ENDS][:count]), numbers, scratch, False)
    if new or not count:
        return -new
    gather_ids(table.entries, numbers, spill, scratch[IDS], 0, scratch[ID_ENDS])
    return i64(scratch[ID_ENDS, count - 1])


@kernel
def finish_sentence(entries: Int64s, spill: Int32s, scratch: Int32s, state: Int64s, new: int) -> int:
    """Store what the model wrote for the new words. Return the number of IDS, or -1 if the model dropped text."""
    id_ends, count = scratch[ID_ENDS], 0
    for k in range(new):
        if id_ends[k] == count or scratch[COVERED, id_ends[k] - 1] != scratch[NEW_ENDS, k] - scratch[NEW_BEGINS, k]:
            return -1
        count = i64(id_ends[k])
    state[SPILLED] = store_ids(entries, scratch[NEW_NUMBERS][:new], scratch[IDS], id_ends, spill, state[SPILLED])
    gather_ids(entries, scratch[NUMBERS][: state[WORD_COUNT]], spill, scratch[IDS], 0, id_ends)
    return i64(id_ends[state[WORD_COUNT] - 1])
