"""`InfoGainSelector` and its model."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasFeaturesCol, HasOutputCol
from pyspark.sql import DataFrame

from igspark.counting.columns import SourceColumn, columns_of
from igspark.declared import Declared, option
from igspark.errors import IgsparkError
from igspark.ml.columns import with_sliced, without
from igspark.ml.encoding import encoding_of, with_encoded
from igspark.ml.expressions import refuse_taken
from igspark.ml.params import Fitted, Stage, declares, with_accessors
from igspark.ml.saved_scores import selection_from_plain, selection_to_text, with_ranking
from igspark.scoring.dataset import Dataset
from igspark.scoring.options import Options
from igspark.scoring.scores import Scores
from igspark.selection.options import SelectOptions
from igspark.selection.picks import Selection, select_dataset


@dataclass(frozen=True)
class VectorOptions(Declared):
    encoding: str = option(
        "auto", "how raw columns become the outputCol", choices=("auto", "woe", "index")
    )


@with_accessors("featuresCol", "outputCol", "percentile")
@declares(VectorOptions, "encoding")
@declares(SelectOptions, "method", "keep", "min_score", numTopFeatures="k")
@declares(
    Options,
    *(
        own.name
        for own in fields(Options)
        if own.name not in ("label", "features", "exclude", "segment_by")
    ),
)
class _SelectorParams(Stage, HasFeaturesCol, HasOutputCol):
    _defaults: ClassVar[dict[str, Any]] = {"numTopFeatures": 50}
    percentile = Param(
        Params._dummy(),
        "percentile",
        "the fraction of the features to pick, in place of numTopFeatures",
        TypeConverters.toFloat,
    )

    def _vector_column(self, df: DataFrame) -> SourceColumn:
        columns, names = columns_of(df)
        column = columns[names.find(self.getFeaturesCol(), "The featuresCol")]
        if not column.is_vector:
            raise IgsparkError(
                f"The featuresCol {column.name!r} does not hold vectors. "
                "Give plain columns as inputCols."
            )
        return column


class InfoGainSelector(_SelectorParams, Estimator["InfoGainSelectorModel"]):
    """Picks the features that tell the most about `labelCol`.

    Give raw columns as `inputCols`, or a vector as `featuresCol`. See docs/pipelines.md.
    """

    def _fit(self, dataset: DataFrame) -> "InfoGainSelectorModel":
        # In two steps, so that a million tables are freed before their ranking is copied.
        fitted, ranking = self._pick(dataset)
        fitted["scores"] = with_ranking(fitted["scores"], ranking)
        return self._copyValues(InfoGainSelectorModel(fitted=fitted))

    def _pick(self, dataset: DataFrame) -> tuple[dict[str, Any], pd.DataFrame]:
        inputs = self._given("inputCols")
        if inputs is not None and (self.isSet("featuresCol") or not inputs):
            raise IgsparkError("Give either some inputCols or a featuresCol.")
        features = inputs or [self._vector_column(dataset).name]
        options = Options.of(label=self.getLabelCol(), features=features, **self._options(Options))
        rows = Dataset(dataset, options, takes_vector=not inputs)
        size = len(rows.schema.features)
        wanted = SelectOptions.of(**self._options(SelectOptions) | {"k": self._how_many(size)})
        picked = select_dataset(rows, wanted)

        tables = picked.scores.tables
        places: Any = range(size)
        if inputs:  # the model's indices follow inputCols, not the DataFrame
            given = list(rows.schema.names.match(inputs, "", required=False))
            places = np.argsort(given).tolist()
        chosen = sorted(picked.picks.criteria, key=lambda table: places[tables["feature"][table]])
        fitted: dict[str, Any] = {
            "size": size,
            "chosen": [places[tables["feature"][table]] for table in chosen],
            "names": list(picked.scores.rows.loc[chosen, "feature"]),
            "scores": selection_to_text(picked),
        }
        if inputs:
            fitted["dropped"] = sorted(set(rows.schema.names.names) - set(fitted["names"]))
            method = self.getOrDefault("encoding")
            encodings = (encoding_of(picked.scores, table, method) for table in chosen)
            fitted["encodings"] = list(encodings) if self.isSet("outputCol") else None
        return fitted, picked.scores.rows

    def _how_many(self, features: int) -> int | str:
        fraction = self._given("percentile")
        if fraction is not None and (self.isSet("numTopFeatures") or not 0 < fraction <= 1):
            raise IgsparkError(
                "percentile must be above 0 and at most 1, and numTopFeatures not set with it."
            )
        if fraction is not None:
            return max(1, int(features * fraction + 1e-9))
        limit: int = self.getOrDefault("numTopFeatures")
        if self.isSet("numTopFeatures"):
            return limit
        return features if self._given("minScore") is not None else min(limit, features)


class InfoGainSelectorModel(_SelectorParams, Fitted, Model):
    """Keeps the picked features. `transform` starts no job, so it works on streams too."""

    @property
    def selectedFeatures(self) -> list[int]:
        """Ascending indices into `inputCols`, or into the vector."""
        return list(self._fitted["chosen"])

    @property
    def selectedNames(self) -> list[str]:
        """The names of `selectedFeatures`, in the same order."""
        return list(self._fitted["names"])

    @property
    def scores(self) -> Scores:
        """The ranking of all the features."""
        return selection_from_plain(self._fitted["scores"]).scores

    @property
    def selection(self) -> Selection:
        """The picks in order, each with its criterion."""
        if "columns" in self._fitted["scores"]:
            raise IgsparkError(
                "A model saved in version 1 did not keep the order of its picks. Fit it again."
            )
        return selection_from_plain(self._fitted["scores"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        fitted, output = self._fitted, self.getOutputCol()
        if "dropped" not in fitted:
            refuse_taken(dataset, [output])
            return with_sliced(
                dataset, self._vector_column(dataset), fitted["size"], fitted["chosen"], output
            )

        columns, names = columns_of(dataset)
        for name in fitted["names"]:
            names.find(name, "The model's column")
        dropped = [columns[place] for name in fitted["dropped"] for place in names.exact(name)]
        dataset = without(dataset, dropped)
        if not self.isSet("outputCol"):
            return dataset
        if fitted["encodings"] is None:
            raise IgsparkError(
                "This model was fitted without outputCol, so it has no encodings. "
                "Set it, and fit again."
            )
        refuse_taken(dataset, [output])
        return with_encoded(dataset, fitted["names"], fitted["encodings"], output)
