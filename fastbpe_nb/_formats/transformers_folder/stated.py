"""What `tokenizer_config.json` states about the files that hold a model alone.

transformers keeps their pipeline in a class. We know the classes of GPT-2, RoBERTa and BERT.
"""

from dataclasses import replace

from ... import _spec as spec
from ..._presets import Preset
from ..reading import Json, member

_ROBERTA = ("Roberta", "Bart", "Longformer", "LED")
_BERT = ("", "Bert", "DistilBert", "Electra", "MobileBert", "ConvBert", "SqueezeBert")


def _family(config: Json) -> str:
    return member(config, "tokenizer_class", str, "").removesuffix("Fast").removesuffix("Tokenizer")


def byte_level_preset(config: Json) -> Preset | None:
    return Preset("gpt2") if _family(config) in ("GPT2", *_ROBERTA) else None


def bert_preset(config: Json) -> Preset | None:
    splits_otherwise = config.get("word_tokenizer_type") or config.get("do_basic_tokenize") is False
    if _family(config) not in _BERT or splits_otherwise or config.get("do_lower_case") is None:
        return None
    return Preset("bert" if member(config, "do_lower_case", bool) else "bert-cased")


def with_options(tokenizer: spec.TokenizerSpec, config: Json) -> spec.TokenizerSpec:
    """Apply the config's options for the normalizer, the splitter and the tokens around a text."""
    normalizers = tuple(
        replace(
            step,
            handle_chinese_chars=member(config, "tokenize_chinese_chars", bool, True),
            strip_accents=config.get("strip_accents"),
        )
        if isinstance(step, spec.BertNormalizer)
        else step
        for step in tokenizer.normalizers
    )
    spaced = member(config, "add_prefix_space", bool, False)
    pre_tokenizers = tuple(
        replace(step, add_prefix_space=spaced) if step == spec.ByteLevel() else step
        for step in tokenizer.pre_tokenizers
    )
    post_processors = _post_processors(tokenizer, config, spaced) or tokenizer.post_processors
    return replace(tokenizer, normalizers=normalizers, pre_tokenizers=pre_tokenizers, post_processors=post_processors)


def _post_processors(tokenizer: spec.TokenizerSpec, config: Json, spaced: bool) -> tuple[spec.PostProcessor, ...]:
    def token(role: str, usual: str) -> tuple[int, ...]:
        found = tokenizer.vocab.get(tokenizer.roles.get(role, usual))
        return () if found is None else (found,)

    if _family(config) in _ROBERTA:
        template = spec.roberta_template(token("cls_token", "<s>"), token("sep_token", "</s>"))
        return spec.ByteLevel(spaced, member(config, "trim_offsets", bool, True)), template
    before = token("bos_token", "<s>") if config.get("add_bos_token") else ()
    after = token("eos_token", "</s>") if config.get("add_eos_token") else ()
    return (spec.enclosing_template(before, after),) if before or after else ()


def describe(tokenizer: spec.TokenizerSpec) -> Json:
    """The class and the options that state a tokenizer's pipeline, where one of these classes has it."""
    match tokenizer.model, tokenizer.normalizers, tokenizer.pre_tokenizers:
        case spec.WordPiece(), (spec.BertNormalizer(lowercase=lowercase),), (spec.BertPreTokenizer(),):
            return {"tokenizer_class": "BertTokenizer", "do_lower_case": lowercase}
        case spec.Bpe(), (), (spec.ByteLevel(add_prefix_space=False, use_regex=True),):
            if tokenizer.template != spec.Template():
                return {"tokenizer_class": "RobertaTokenizer"}
            # The class would add its own default for each of these as a new token.
            return {"tokenizer_class": "GPT2Tokenizer"} | dict.fromkeys(("bos_token", "eos_token", "unk_token"))
    return {}
