"""The pyspark.ml stages: Params and persistence around selection and trees."""
