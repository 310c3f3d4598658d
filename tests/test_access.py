"""Where tasks would send their S3 requests. Nothing is opened here; see tests/deployed for that."""

import pytest

from igspark.jvm.access import s3_store
from igspark.jvm.relations import NotScannable


def store(**settings):
    given = {name.replace("_", "."): value for name, value in settings.items()}
    return s3_store("bucket", lambda name: given.get(name, ""), lambda: "eu-north-1")


@pytest.mark.parametrize(
    ("settings", "endpoint", "region"),
    [
        ({}, "https://s3.eu-north-1.amazonaws.com", "eu-north-1"),
        ({"endpoint": "s3.amazonaws.com"}, "https://s3.eu-north-1.amazonaws.com", "eu-north-1"),
        ({"endpoint_region": "us-west-2"}, "https://s3.us-west-2.amazonaws.com", "us-west-2"),
        (
            {"endpoint": "s3.sa-east-1.amazonaws.com"},
            "https://s3.sa-east-1.amazonaws.com",
            "sa-east-1",
        ),
        ({"endpoint": "http://127.0.0.1:9/"}, "http://127.0.0.1:9", "us-east-1"),
        (
            {"endpoint": "127.0.0.1:9", "connection_ssl_enabled": "false"},
            "http://127.0.0.1:9",
            "us-east-1",
        ),
    ],
)
def test_hadoops_endpoint(settings, endpoint, region):
    assert (store(**settings).endpoint, store(**settings).region) == (endpoint, region)


@pytest.mark.parametrize(
    "settings",
    [{"accesspoint_arn": "arn"}, {"proxy_host": "proxy"}, {"encryption_algorithm": "SSE-C"}],
)
def test_what_only_hadoop_can_follow_is_left_to_it(settings):
    with pytest.raises(NotScannable, match="only Hadoop"):
        store(**settings)
