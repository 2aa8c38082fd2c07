"""Find the rows of a CSV file, where a quoted field may hold line ends."""

from ..jit import Bytes, Int64s, kernel

BEGIN, END, FIELDS, ROW = 0, 1, 2, 3
STRAY_QUOTE = -1
"""In place of a row's number of fields: something other than a delimiter follows a closing quote."""


@kernel
def find_rows(data: Bytes, delimiter: int, quote: int, rows: Int64s) -> tuple[int, int]:
    """List the rows that a line end closes, `ROW` numbers each. Return their number, and where the rest begins.

    A quote is special only at the start of a field, and is doubled inside one. Rows of nothing but spaces and
    delimiters are left out.
    """
    count = begin = at = 0
    fields, field_begin, blank, stray = 1, 0, True, False
    while at < len(data):
        byte = data[at]
        at += 1
        if byte == 10 or byte == 13:
            if not blank:
                rows[ROW * count + BEGIN], rows[ROW * count + END] = begin, at
                rows[ROW * count + FIELDS] = STRAY_QUOTE if stray else fields
                count += 1
            begin = field_begin = at
            fields, blank, stray = 1, True, False
        elif byte == delimiter:
            fields, field_begin = fields + 1, at
        elif byte == quote and at - 1 == field_begin:
            while True:
                while at < len(data) and data[at] != quote:
                    at += 1
                if at + 1 >= len(data):
                    return count, begin
                at += 1
                if data[at] != quote:
                    break
                at += 1
            blank = False
            stray |= data[at] != delimiter and data[at] != 10 and data[at] != 13
        elif byte != 32:
            blank = False
    return count, begin
