"""Every use of py4j and of Spark's internals, so that a new Spark breaks only this folder."""
