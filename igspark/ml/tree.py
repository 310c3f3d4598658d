"""`InfoGainTree` and its model."""

from dataclasses import fields
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param.shared import HasPredictionCol, HasProbabilityCol
from pyspark.sql import DataFrame

from igspark.counting.schema import LABEL
from igspark.errors import IgsparkError
from igspark.ml.expressions import refuse_taken
from igspark.ml.params import Fitted, Stage, declares, with_accessors
from igspark.ml.predicting import LEAF, class_shares, predicted_class, with_leaf
from igspark.scoring.dataset import Dataset
from igspark.scoring.options import Options
from igspark.tree.growing import grow
from igspark.tree.nodes import Tree
from igspark.tree.options import SHARED_OPTIONS, TreeOptions


@with_accessors("predictionCol", "probabilityCol")
@declares(TreeOptions, *(declared.name for declared in fields(TreeOptions)))
@declares(Options, *SHARED_OPTIONS)
class _TreeParams(Stage, HasPredictionCol, HasProbabilityCol):
    pass


class InfoGainTree(_TreeParams, Estimator["InfoGainTreeModel"]):
    """An ID3 or C4.5 tree over the raw `inputCols` (default: all). See docs/trees.md."""

    def _fit(self, dataset: DataFrame) -> "InfoGainTreeModel":
        options = Options.of(
            label=self.getLabelCol(), features=self._given("inputCols"), **self._options(Options)
        )
        rows = Dataset(dataset, options)
        label = rows.columns[LABEL]
        if label.value_type is None:
            raise IgsparkError(
                f"A tree can't predict {label.name!r}, of type {label.data_type.simpleString()}. "
                "Cast it to string."
            )
        tree = grow(rows, TreeOptions(**self._options(TreeOptions)))
        fitted = {"tree": tree.to_plain(), "labelType": label.data_type.simpleString()}
        return self._copyValues(InfoGainTreeModel(fitted=fitted))


class InfoGainTreeModel(_TreeParams, Fitted, Model):
    """Adds `prediction`, in the label's own type, and a `probability` vector over `classes`."""

    @property
    def classes(self) -> list[Any]:
        """The label's values, in the order of the probabilities."""
        return self.tree.classes

    def rules(self) -> str:
        """The tree in real names and values, with each leaf's rows and purity."""
        return self.tree.rules()

    @property
    def tree(self) -> Tree:
        return Tree.from_plain(self._fitted["tree"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        tree = self.tree
        added = {
            self.getPredictionCol(): predicted_class(tree).cast(self._fitted["labelType"]),
            self.getProbabilityCol(): class_shares(tree),
        }
        added.pop("", None)  # as in MLlib, an empty name leaves the column out
        refuse_taken(dataset, list(added))
        return (
            with_leaf(tree, dataset)
            .select("*", *(own.alias(name) for name, own in added.items()))
            .drop(LEAF)
        )
