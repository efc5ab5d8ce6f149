"""Running a transformer that has been exported to ONNX, on the processor."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Larger batches are no faster on a CPU, and their working memory stays resident.
_TOKENS_PER_BATCH = 512


class OnnxRunner:
    def __init__(self, model: Path, tokenizer: Path, max_tokens: int) -> None:
        """Raises whatever onnxruntime or tokenizers do for a damaged file."""
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(4, os.cpu_count() or 1)
        # Spinning threads would keep burning a core after each request.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
        self._tokenizer.enable_truncation(max_tokens)
        self._tokenizer.no_padding()

    def share_in_pieces(self, words: Sequence[str]) -> float:
        """The share of these words that the tokenizer has no token for."""
        return sum(self._tokenizer.token_to_id(word) is None for word in words) / len(words)

    def run(self, texts: Sequence[tuple[str, ...]], output: str, *, first_token: bool = False) -> NDArray[np.float32]:
        """A row of `output` for each text or pair of texts. One that has a vector for each token is pooled."""
        encoded = [self._tokenizer.encode(*parts) for parts in texts]
        rows: dict[int, Any] = {}
        for batch in _batches_of_like_length([len(tokens) for tokens in encoded]):
            ids, types, mask = np.zeros((3, len(batch), len(encoded[batch[-1]])), np.int64)
            for row, index in enumerate(batch):
                length = len(encoded[index])
                ids[row, :length], types[row, :length], mask[row, :length] = (
                    encoded[index].ids,
                    encoded[index].type_ids,
                    1,
                )
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
            (values,) = self._session.run([output], {name: offered[name] for name in self._inputs})
            if values.ndim == 3 and first_token:
                values = values[:, 0]
            elif values.ndim == 3:
                values = (values * mask[:, :, None].astype(np.float32)).sum(axis=1)
            rows |= zip(batch, values.copy(), strict=True)
        return np.array([rows[index] for index in range(len(texts))], np.float32)


def _batches_of_like_length(lengths: list[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > _TOKENS_PER_BATCH:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
