"""The part of SentencePiece's protobuf schema that decides ids. Fields that only steer training are skipped."""

from enum import IntEnum
from functools import cache
from typing import Any

from ..._errors import TokenizerError, import_extra


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Algorithm(IntEnum):
    UNIGRAM = 1
    BPE = 2
    WORD = 3
    CHAR = 4


MAX_MODEL_BYTES = 1 << 26
ROLE_FIELDS = {"bos_token": "bos", "eos_token": "eos", "pad_token": "pad", "unk_token": "unk"}
SPACE = "▁"

# Name, number, type and default. Text is declared as bytes, since protobuf does not check it in this syntax.
_MESSAGES: dict[str, list[tuple[str, int, str, str | None]]] = {
    "Piece": [("text", 1, "bytes", None), ("score", 2, "float", None), ("kind", 3, "int32", "1")],
    "Trainer": [
        ("algorithm", 3, "int32", "1"),
        ("vocab_size", 4, "int32", None),
        ("treat_whitespace_as_suffix", 24, "bool", None),
        ("byte_fallback", 35, "bool", None),
        ("unk_id", 40, "int32", "0"),
        ("bos_id", 41, "int32", "1"),
        ("eos_id", 42, "int32", "2"),
        ("pad_id", 43, "int32", "-1"),
        ("unk_surface", 44, "bytes", r" \342\201\207 "),
        ("unk_piece", 45, "bytes", "<unk>"),
        ("bos_piece", 46, "bytes", "<s>"),
        ("eos_piece", 47, "bytes", "</s>"),
        ("pad_piece", 48, "bytes", "<pad>"),
    ],
    "Normalizer": [
        ("name", 1, "bytes", None),
        ("charsmap", 2, "bytes", None),
        ("add_dummy_prefix", 3, "bool", "true"),
        ("remove_extra_whitespaces", 4, "bool", "true"),
        ("escape_whitespaces", 5, "bool", "true"),
    ],
    "Model": [
        ("pieces", 1, "Piece", None),
        ("trainer", 2, "Trainer", None),
        ("normalizer", 3, "Normalizer", None),
        ("denormalizer", 5, "Normalizer", None),
    ],
}


@cache
def model_class() -> Any:
    """Built in a pool of its own, so it cannot clash with the schema of sentencepiece or transformers."""
    descriptors, pools, factory = (
        import_extra(f"google.protobuf.{name}", "sentencepiece")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    file = descriptors.FileDescriptorProto(name="model.proto", syntax="proto2")
    for message_name, members in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind, default in members:
            label = "LABEL_REPEATED" if name == "pieces" else "LABEL_OPTIONAL"
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {}
            kind = "TYPE_MESSAGE" if typed else f"TYPE_{kind.upper()}"
            message.field.add(name=name, number=number, label=label, type=kind, default_value=default, **typed)
    pool = pools.DescriptorPool()
    pool.Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def parse(data: bytes) -> Any:
    model = model_class()()
    try:
        model.ParseFromString(data)
    except import_extra("google.protobuf.message", "sentencepiece").DecodeError:
        model.Clear()
    # The settings follow the pieces, so a file that is cut off between two pieces lacks them.
    if not (model.HasField("trainer") and model.HasField("normalizer")):
        raise TokenizerError("this is not a whole SentencePiece model. If it is cut off, download it again.")
    return model
