"""The steps of the word cache: `look_up`; then for new words `pick_new`, any that encode and `learn`; and `gather`.

The new words' ids reach `gather` without the table. So no thread ever waits for it, and it may refuse any word.
"""

import numpy as np

from ..intrinsics import (
    clear_lowest_bit,
    copy16,
    differ16,
    leading_zeros,
    load64,
    load_shared,
    prefetch,
    store64,
    trailing_zeros,
)
from ..jit import Bytes, Int32s, i64, inline, kernel
from ..records import Record
from ..text.word_keys import BATCH, FLAGS, SHORT, flagged, hash_key, key_of, same_text, write_keys
from ..workspace import NEXT, NO_INT32S, NeedsPython, Workspace, take
from .cache_table import COUNT, IDS, UNIT, CacheTable, add_words, find, place_bits, use
from .id_copies import COPY_MARGIN, copy_ids

_IN_FIRST_UNIT = (UNIT - IDS) // 4
_AHEAD = 24  # words whose entries `gather` has prefetched


class Reader(Record):
    """One thread's hold on a table."""

    table: CacheTable


class Lookup(Record):
    reader: Reader
    ids_per_byte: int
    is_first: bool  # of its reader's. Only then is no place in the table held, so that a newer one can be taken.
    steps: int = 0  # between `look_up` and `gather`
    most_words: int  # in a portion. In a huge document, the later portions find what the earlier ones have learned.
    # All words, and what the portions so far have gathered.
    all_begins: Int32s = NO_INT32S
    all_ends: Int32s = NO_INT32S
    ids: Int32s = NO_INT32S
    sizes: Int32s = NO_INT32S
    id_ends: Int32s = NO_INT32S
    done: int = 0
    scratch_used: int = 0  # by those. What is taken after them serves only one portion.
    # The portion.
    begins: Int32s = NO_INT32S
    ends: Int32s = NO_INT32S
    found: Int32s = NO_INT32S  # the place of each word's entry, or 0
    as_new: Int32s = NO_INT32S  # for each such 0, the word's number among the new ones
    misses: int = 0
    # The distinct new words.
    new: Int32s = NO_INT32S  # where each is in the portion
    new_count: int = 0
    new_bytes: int = 0
    recent: Int32s = NO_INT32S  # by hash: the number of one. It is never cleared, so any number may stand here.
    new_places: Int32s = NO_INT32S  # of each: where its ids begin in `new_ids`, and their number
    new_ids: Int32s = NO_INT32S  # for spans, the sizes of the tokens fill its second half
    new_ids_used: int = 0
    picked: Int32s = NO_INT32S  # those that are being encoded


class Choice(Record):
    """The new words of more than `least` bytes and at most `most`."""

    lookup: Lookup
    least: int
    most: int
    steps: int  # that encode and learn them


@inline
def _is_word(lookup: Lookup, text: Bytes, w: int, first: int, second: int, begin: int, size: int) -> bool:
    other = i64(lookup.begins[w])
    if lookup.ends[w] - other != size:
        return False
    if size > SHORT:
        return same_text(text, other, text, begin, size)
    return key_of(lookup.reader.table.seeds, text, other, size) == (first, second)


@inline
def _note_miss(lookup: Lookup, text: Bytes, w: int, first: int, second: int, hashed: int) -> None:
    """A word that comes again in the portion is new only once, unless another has taken its slot in between."""
    slot = hashed & (len(lookup.recent) - 1)
    number, begin, size = i64(lookup.recent[slot]), i64(lookup.begins[w]), i64(lookup.ends[w] - lookup.begins[w])
    if not (
        0 <= number < lookup.new_count and _is_word(lookup, text, i64(lookup.new[number]), first, second, begin, size)
    ):
        lookup.recent[slot] = number = lookup.new_count
        lookup.new[number], lookup.new_count = w, number + 1
        lookup.new_bytes += size
    lookup.as_new[lookup.misses] = number
    lookup.misses += 1


@inline
def _find_all(lookup: Lookup, work: Workspace) -> None:
    """A batch goes through short loops that hardly branch, and each prefetches for the next."""
    table, text = lookup.reader.table, work.text
    slots, entries, seeds, bits = table.slots, table.entries, table.seeds, place_bits(table)
    keys, unsettled, wrap = take(work, 3 * BATCH, np.int64), take(work, FLAGS, np.uint8), len(slots) - 1
    hashes = keys[2 * BATCH :]  # An array of their own costs the loops more instructions.
    for low in range(0, len(lookup.begins), BATCH):
        begins, ends = lookup.begins[low : low + BATCH], lookup.ends[low:]
        found = lookup.found[low : low + len(begins)]
        write_keys(seeds, text, begins, ends, keys, unsettled)
        for k in range(len(found)):
            hashes[k] = hashed = hash_key(seeds, keys[2 * k], keys[2 * k + 1])
            prefetch(slots, hashed & wrap)
        for k in range(len(found)):
            found[k] = place = load_shared(slots, hashes[k] & wrap) & bits
            prefetch(entries, place)
        # Long words are unsettled, and those that their first slot does not hold. A list of them would be slower than
        # flags: some processors let no load pass a store whose place they do not know yet.
        for k in range(len(found)):
            unsettled[k] = differ16(entries, i64(found[k]), keys, 2 * k)
        for block in range(0, len(found), 64):
            waiting = flagged(unsettled, block, len(found))
            while waiting:
                k, waiting = block + trailing_zeros(waiting), clear_lowest_bit(waiting)
                first, second, hashed = keys[2 * k], keys[2 * k + 1], hashes[k]
                found[k] = find(table, first, second, hashed, text, i64(begins[k]), i64(ends[k] - begins[k]))
                if not found[k]:
                    _note_miss(lookup, text, low + k, first, second, hashed)


@inline
def _take_results(lookup: Lookup, work: Workspace) -> None:
    words = len(work.ends)
    room = (work.ends[words - 1] - work.begins[0] if words else 0) * lookup.ids_per_byte + COPY_MARGIN
    lookup.ids, lookup.id_ends = take(work, room, np.int32), take(work, words, np.int32)
    lookup.sizes = take(work, room * (lookup.reader.table.columns - 1), np.int32)
    lookup.all_begins, lookup.all_ends, lookup.scratch_used = work.begins, work.ends, work.scratch_used


@kernel
def look_up(lookup: Lookup, work: Workspace) -> int:
    """Find the entries of the next portion, and list its new words. If there are none, skip their steps."""
    if lookup.reader.table.outdated and lookup.is_first:
        raise NeedsPython
    if lookup.done == 0:
        _take_results(lookup, work)
    stop = lookup.done + lookup.most_words
    lookup.begins, lookup.ends = lookup.all_begins[lookup.done : stop], lookup.all_ends[lookup.done : stop]
    words = len(lookup.begins)
    lookup.misses = lookup.new_count = lookup.new_bytes = 0
    lookup.found, lookup.as_new = take(work, words + _AHEAD, np.int32), take(work, words, np.int32)
    power_of_two = 1 << (63 - leading_zeros(words | 64))
    lookup.new, lookup.recent = take(work, words, np.int32), take(work, power_of_two, np.int32)
    _find_all(lookup, work)
    if not lookup.misses:
        return NEXT + lookup.steps
    lookup.new_places, lookup.new_ids_used = take(work, 2 * lookup.new_count, np.int32), 0
    room = lookup.new_bytes * lookup.ids_per_byte + COPY_MARGIN
    lookup.new_ids = take(work, lookup.reader.table.columns * room, np.int32)
    return NEXT


@kernel
def pick_new(choice: Choice, work: Workspace) -> int:
    """Make the chosen words the workspace's. If there are none, skip the steps that are for them."""
    lookup, least, most, count = choice.lookup, choice.least, choice.most, 0
    new, all_begins, all_ends = lookup.new[: lookup.new_count], lookup.begins, lookup.ends
    begins, ends = take(work, len(new), np.int32), take(work, len(new), np.int32)
    picked = take(work, len(new), np.int32)
    for number in range(len(new)):
        begin, end = all_begins[new[number]], all_ends[new[number]]
        if least < end - begin <= most:
            begins[count], ends[count], picked[count], count = begin, end, number, count + 1
    work.begins, work.ends, lookup.picked = begins[:count], ends[:count], picked[:count]
    return NEXT if count else NEXT + choice.steps


@kernel
def learn(lookup: Lookup, work: Workspace) -> int:
    """Keep the picked words' ids, and offer them to the table. The helper makes the next table, and moves on."""
    table, picked, places, id_ends = lookup.reader.table, lookup.picked, lookup.new_places, work.id_ends
    is_due = add_words(table, work)
    at, total, first = lookup.new_ids_used, i64(id_ends[len(picked) - 1]), 0
    for w in range(len(picked)):
        places[2 * picked[w]], places[2 * picked[w] + 1], first = at + first, id_ends[w] - first, i64(id_ends[w])
    lookup.new_ids_used = copy_ids(lookup.new_ids, at, work.ids, 0, total)
    if table.columns > 1:
        copy_ids(lookup.new_ids, len(lookup.new_ids) // 2 + at, work.sizes, 0, total)
    if is_due:
        raise NeedsPython
    return NEXT


@inline
def _gather(lookup: Lookup, column: int, out: Int32s) -> None:
    entries, found, id_ends = lookup.reader.table.entries, lookup.found, lookup.id_ends[lookup.done :]
    at = i64(lookup.id_ends[lookup.done - 1]) if lookup.done else 0
    w, words, misses = 0, len(lookup.begins), 0
    while w < words:
        prefetch(entries, found[w + _AHEAD])
        place = i64(found[w])
        count = i64(entries[place + COUNT])
        if count * (column + 1) <= _IN_FIRST_UNIT:  # A wider read would wait for a line that was not prefetched.
            values = place + IDS + 4 * column * count
            store64(out, at, load64(entries, values))
            store64(out, at + 2, load64(entries, place + UNIT - 8) >> 32)
        elif place:
            count, done = use(entries, place), 0
            while done < count:
                for _ in range(2):
                    copy16(out, at + done, entries, place + IDS + 4 * (column * count + done))
                    done += 4
        else:
            number, misses = lookup.as_new[misses], misses + 1
            first, count = i64(lookup.new_places[2 * number]), i64(lookup.new_places[2 * number + 1])
            copy_ids(out, at, lookup.new_ids, column * len(lookup.new_ids) // 2 + first, count)
        id_ends[w] = at = at + count
        w += 1


@kernel
def gather(lookup: Lookup, work: Workspace) -> int:
    """Copy the portion's ids, and go back for the next. After the last, the workspace has all words with their ids."""
    _gather(lookup, 0, lookup.ids)
    if len(lookup.sizes):
        _gather(lookup, 1, lookup.sizes)
    lookup.done += len(lookup.begins)
    if lookup.done < len(lookup.all_begins):
        work.scratch_used = min(work.scratch_used, lookup.scratch_used)  # Python may have brought new scratch memory.
        return -lookup.steps - 1
    work.begins, work.ends, lookup.done = lookup.all_begins, lookup.all_ends, 0
    work.ids, work.sizes, work.id_ends = lookup.ids, lookup.sizes, lookup.id_ends
    return NEXT
