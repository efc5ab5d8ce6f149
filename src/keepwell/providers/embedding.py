"""An embedder together with what makes it safe to swap: its fingerprint and its scale of similarity."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.errors import ModelError
from keepwell.providers.ports import Embedder, Vectors

# Each question is answered by its own statement, and has nothing to do with the others.
_PROBES = (
    ("what instrument does she play?", "Noor has practised the cello since she was six."),
    ("how do we ship the app?", "Releases are deployed from the main branch every Tuesday."),
    ("which foods should he avoid?", "Emil is allergic to peanuts and shellfish."),
    ("where is the spare key?", "We hide the extra house key under the blue flowerpot."),
    ("how much is the rent?", "The flat costs 900 euros a month, bills included."),
    ("what sport do the children do?", "Both kids go to swimming lessons after school."),
    ("why was the flight late?", "Fog at the airport delayed our departure by three hours."),
    ("what is growing in the garden?", "I planted tomatoes and basil along the south wall."),
    ("who fixed the roof?", "A builder from the village replaced the broken tiles."),
    ("which novel am I reading?", "I am halfway through a detective story set in Venice."),
    ("what does the doctor advise?", "My physician told me to sleep more and cut down on salt."),
    ("how are passwords stored?", "Credentials are hashed with Argon2 before they reach the database."),
)
# These have nothing to do with any of the statements.
_UNRELATED_QUERIES = (
    *("height of Kilimanjaro", "Who painted Guernica?", "how do volcanoes form", "What is a logarithm?"),
    *("largest city in Peru", "When was the telephone invented?", "sort a dictionary by value", "density of mercury"),
    *("Why do leaves change colour?", "rules of cricket", "What is inflation?", "How long do whales live?"),
    *("causes of the French Revolution", "undo the last commit", "How does a laser work?", "flag of Nepal"),
    *("What is an isotope?", "distance from Earth to Mars", "Who ruled Egypt after Cleopatra?", "area of a circle"),
    *("how to tune a carburettor", "What is a palindrome?", "religions of Indonesia", "How is glass made?"),
)
# With the probes, these give what all of a model's vectors have in common, whatever their language.
_BACKGROUND = (
    *("Der Zug nach Kassel fährt um acht Uhr ab.", "Wie viel kostet ein neues Fahrrad?", "Termin beim Steuerberater"),
    *("Mi vecino arregla relojes antiguos.", "¿Cuándo abre la biblioteca?", "receta de la abuela, horno, harina"),
    *("La réunion est reportée à jeudi.", "Où sont les clés du garage ?", "assurance, contrat, échéance"),
    *("Il gatto dorme sempre sul divano.", "A entrega chega amanhã de manhã.", "De verwarming is vorige week gekeurd."),
    *("Брат работает инженером на заводе.", "Kto podlewa kwiaty w biurze?", "Kardeşim satranç oynamayı seviyor."),
    *(
        "我们下个月搬到新办公室。",
        "毎朝コーヒーを二杯飲みます。",
        "주말에는 산에 올라갑니다.",
        "السيارة تحتاج إلى إطارات جديدة.",
    ),
)
# A model whose vectors share more than this has it taken out, so that likeness means the same as for the others.
_MOST_IN_COMMON = 0.6
# Such a model needs a slightly lower bar. This was measured on Granite, in English and German.
_CENTRED_STRICTNESS = 0.92
# The mean cosines of the default model on the probes. Thresholds and weights are set on its scale.
_UNRELATED, _RELATED = 0.045, 0.429
# And how close an unrelated query comes to a statement by chance.
_BY_CHANCE = 0.230


class Scale(NamedTuple):
    """Puts a model's cosines on the default model's scale."""

    gain: float = 1.0
    offset: float = 0.0

    def of(self, cosines: Vectors) -> Vectors:
        return cosines * self.gain + self.offset


@dataclass(frozen=True)
class Embedding:
    embedder: Embedder
    # Vectors are compared only with others of the same fingerprint.
    fingerprint: str
    dimensions: int
    scale: Scale = field(default_factory=Scale)
    # The factor on the bar for a match. It is above 1 if unrelated texts come closer than for the default model.
    strictness: float = 1.0
    # What is taken out of every vector, and the scale of the cosines once it is out.
    background: Vectors | None = field(default=None, compare=False)
    centred_scale: Scale = field(default_factory=Scale)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        vectors = _unit_vectors(self.embedder, texts, query=query)
        if vectors.shape[1] != self.dimensions:
            raise ModelError("the model changed while in use; restart to index with the new one")
        return _without(self.background, vectors)

    def similarities(self, vectors: Vectors, query: Vectors) -> Vectors:
        """The model's own cosines, with any background put back. They best tell related from unrelated."""
        if self.background is not None:
            vectors, query = _with(self.background, vectors), _with(self.background, query)
        return self.scale.of(np.vecdot(vectors, query))

    def centred_similarities(self, vectors: Vectors, query: Vectors) -> Vectors:
        """The cosines without the background, which are better for putting related texts in order."""
        return self.centred_scale.of(np.vecdot(vectors, query))


def undeclared_prompts(name: str) -> dict[str, str]:
    """The E5 models are trained with prefixes, but do not declare them in their files."""
    if "e5-" in Path(name).name.lower():
        return {"query": "query: ", "document": "passage: "}
    return {}


def calibrate(embedder: Embedder) -> Embedding:
    """Measure an unknown model. One name can hide different models, so the fingerprint comes from its output."""
    questions = _unit_vectors(embedder, [question for question, _ in _PROBES], query=True)
    statements = _unit_vectors(embedder, [statement for _, statement in _PROBES], query=False)
    dimensions = statements.shape[1]
    # Which side of 16 fixed planes the probes lie on: the same despite rounding, and different for another model.
    planes = np.frombuffer(hashlib.shake_128(b"planes").digest(16 * statements.size), np.uint8) - 127.5
    sides = np.packbits(planes.reshape(16, -1) @ statements.ravel() > 0).tobytes().hex()
    fingerprint = f"{embedder.name}:{dimensions}:{sides}"
    scale = _measure_scale(questions @ statements.T)
    if np.linalg.norm(statements.mean(axis=0)) > _MOST_IN_COMMON:
        others = _unit_vectors(embedder, _BACKGROUND, query=False)
        background = np.concatenate([questions, statements, others]).mean(axis=0)
        centred_scale = _measure_scale(_without(background, questions) @ _without(background, statements).T)
        scales = scale or Scale(), _CENTRED_STRICTNESS, background, centred_scale or Scale()
        return Embedding(embedder, f"{fingerprint}:centred", dimensions, *scales)
    if scale is None:
        return Embedding(embedder, fingerprint, dimensions)
    off_topic = scale.of(_unit_vectors(embedder, _UNRELATED_QUERIES, query=True) @ statements.T)
    # The closest accidental matches rise a little faster than the noise does.
    strictness = max(_by_chance(off_topic) / _BY_CHANCE, 1) ** 1.15
    return Embedding(embedder, fingerprint, dimensions, scale, strictness, centred_scale=scale)


def _measure_scale(cosines: Vectors) -> Scale | None:
    """From the probes' cosines. None for a model that cannot tell these English probes apart."""
    related = float(np.diag(cosines).mean())
    unrelated = cosines[~np.eye(len(_PROBES), dtype=bool)]
    gap = related - float(unrelated.mean())
    if gap <= 2 * float(unrelated.std()) or gap < 0.01:
        return None
    gain = (_RELATED - _UNRELATED) / gap
    return Scale(gain, _RELATED - gain * related)


def _without(background: Vectors | None, vectors: Vectors) -> Vectors:
    if background is None:
        return vectors
    rest = vectors - background
    unit: Vectors = rest / np.maximum(np.linalg.norm(rest, axis=1, keepdims=True), 1e-12)
    return unit


def _with(background: Vectors, directions: Vectors) -> Vectors:
    """The inverse of `_without`: from the background, go in each direction until the vector has length one."""
    along = np.vecdot(directions, background)[..., None]
    restored: Vectors = background + directions * (np.sqrt(along**2 + 1 - background @ background) - along)
    return restored


def _by_chance(cosines: NDArray[np.floating[Any]]) -> float:
    return float(cosines.mean() + 3 * cosines.std())


def _unit_vectors(embedder: Embedder, texts: Sequence[str], *, query: bool) -> Vectors:
    vectors = np.asarray(embedder.embed(texts, query=query), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
        raise ModelError("the model returned malformed vectors")
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
