"""The texts behind hashes. Counting needs none of them, so only those worth showing travel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.values import TEXT
from igspark.measures.arrays import Array


class Texts(NamedTuple):
    identities: Array
    text: pa.Array

    @staticmethod
    def join(parts: Sequence["Texts"]) -> "Texts":
        filled = [part for part in parts if len(part.identities)] or parts[:1]
        identities, texts = zip(*filled, strict=True)
        return Texts(np.concatenate(identities), pa.concat_arrays(texts))

    def places(self, identities: Array) -> Array:
        """Where the text of each identity is, or -1."""
        if not len(self.identities):
            return np.full(len(identities), -1)
        return pc.index_in(identities, pa.array(self.identities)).fill_null(-1).to_numpy()

    def of(self, identities: Array) -> pa.Array:
        places = self.places(identities)
        return self.text.take(pa.array(places, mask=places < 0))

    def at(self, places: Array) -> "Texts":
        if not len(self.identities):
            return self
        places = pa.array(places[places >= 0]).unique().to_numpy()
        return Texts(self.identities[places], self.text.take(places))

    def sizes(self, places: Array) -> Array:
        return pc.binary_length(self.text).to_numpy()[places] + 16


NO_TEXTS = Texts(np.zeros(0, np.int64), pa.array([], TEXT))
