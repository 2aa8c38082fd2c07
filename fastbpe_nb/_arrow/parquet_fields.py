"""The numbers that `parquet.thrift` gives to the fields and the choices that we use."""


class FileMetaData:
    ROWS, ROW_GROUPS = 3, 4


class RowGroup:
    COLUMNS, SIZE, ROWS, OFFSET, COMPRESSED_SIZE, ORDINAL = 1, 2, 3, 5, 6, 7


class ColumnChunk:
    OFFSET, METADATA = 2, 3


class ColumnMetaData:
    TYPE, ENCODINGS, PATH, CODEC, VALUES, SIZE, COMPRESSED_SIZE = 1, 2, 3, 4, 5, 6, 7
    DATA_OFFSET, DICTIONARY_OFFSET = 9, 11


class PageHeader:
    TYPE, SIZE, COMPRESSED_SIZE, DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 1, 2, 3, 5, 7, 8


class DataPageHeader:
    VALUES, ENCODING, DEFINITION_ENCODING, REPETITION_ENCODING = 1, 2, 3, 4


class DataPageHeaderV2:
    VALUES, ENCODING = 1, 4


class DictionaryPageHeader:
    ENTRIES, ENCODING = 1, 2


class PageType:
    DATA, DICTIONARY = 0, 2


class PageEncoding:
    PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
