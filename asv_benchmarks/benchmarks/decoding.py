"""Decoding one sentence, and one id at a time, against tokenizers."""

import fastbpe_nb

from . import inputs
from .common import FirstCall, seconds

_MODELS = ["bpe"] if inputs.QUICK else ["bpe", "unigram", *inputs.PRETRAINED]


class DecodeSentences(FirstCall):
    """The first 120 characters of each of the corpus's first 5,000 lines."""

    param_names, params = ["model"], [_MODELS]

    def setup(self, model):
        from tokenizers import Tokenizer

        self.ours, self.peer = fastbpe_nb.load(inputs.model_file(model)), Tokenizer.from_file(inputs.model_file(model))
        lines = [line[:120] for text in inputs.texts(inputs.LARGE)[:5000].to_pylist() for line in text.splitlines()]
        self.rows = self.ours.encode_batch([line for line in lines if len(line) > 40][:5000]).to_pylist()
        self.ours.decode(self.rows[0])
        self.ours.decode_stream()

    def _decode(self):
        for row in self.rows:
            self.ours.decode(row)

    def _peer_decode(self):
        for row in self.rows:
            self.peer.decode(row, skip_special_tokens=False)

    def _stream(self):
        for row in self.rows:
            stream = self.ours.decode_stream()
            for id in row:
                stream.step(id)

    def _peer_stream(self):
        from tokenizers.decoders import DecodeStream

        for row in self.rows:
            stream = DecodeStream(skip_special_tokens=False)
            for id in row:
                stream.step(self.peer, id)

    def time_decode(self, _):
        self._decode()

    def time_stream(self, _):
        self._stream()

    def track_decode_against_tokenizers(self, _):
        ours, theirs = seconds(lambda: self._decode, lambda: self._peer_decode)
        return theirs / ours

    def track_stream_against_tokenizers(self, _):
        ours, theirs = seconds(lambda: self._stream, lambda: self._peer_stream, rounds=1)
        return theirs / ours

    track_decode_against_tokenizers.unit = track_stream_against_tokenizers.unit = "times as fast"
