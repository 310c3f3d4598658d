"""Where and as whom Hadoop reads a file, for tasks to do the same. In any doubt, Spark reads it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from igspark.jvm.relations import NotScannable, ScanFile
from igspark.stores import S3Store, Store, WebHdfsStore, split_root

# Settings of S3A that change where a request goes, who signs it or what its answer means.
HADOOPS_ALONE = (
    *("accesspoint.arn", "proxy.host", "signing-algorithm", "custom.signers", "custom.headers"),
    *("s3.client.factory.impl", "http.signer.enabled", "access.grants.enabled", "endpoint.fips"),
    *("requester.pays.enabled", "client.s3.custom.headers"),
)
ENCRYPTION = ("encryption.algorithm", "server-side-encryption-algorithm")
OPEN_TO_ANY_READER = ("", "AES256", "SSE-S3", "SSE-KMS", "DSSE-KMS")
CENTRAL = "s3.amazonaws.com"  # which is also Spark 3.5's default
REGIONAL = re.compile(r"s3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d)\.(?:vpce\.)?amazonaws\.")
PROBE_SECONDS = 2


def stores_for(
    spark: Any, files: Sequence[ScanFile], hadoop: Callable[[], Any]
) -> dict[str, Store]:
    remote = {split_root(own.path)[0]: own for own in files if not own.path.startswith("file:")}
    return {root: _store_of(spark, file.path, hadoop()) for root, file in remote.items()}


def s3_store(
    bucket: str, setting: Callable[[str], str], bucket_region: Callable[[], str]
) -> S3Store:
    """With no keys yet. `setting` gives one of S3A's for this bucket, less its `fs.s3a.`."""
    for name in HADOOPS_ALONE:
        if setting(name).lower() not in ("", "false"):
            raise NotScannable(f"only Hadoop can follow fs.s3a.{name}")
    if any(setting(name) not in OPEN_TO_ANY_READER for name in ENCRYPTION):
        raise NotScannable("only Hadoop has the key to its files")
    scheme, _, host = setting("endpoint").rstrip("/").rpartition("://")
    scheme = scheme or ("http" if setting("connection.ssl.enabled").lower() == "false" else "https")
    region = setting("endpoint.region") or "".join(REGIONAL.findall(host))
    if host in ("", CENTRAL):
        region = {"US": "", "EU": "eu-west-1"}.get(own := region or bucket_region(), own)
        host = f"s3.{region or 'us-east-1'}.amazonaws.com{'.cn' * region.startswith('cn-')}"
    is_path_style = setting("path.style.access").lower() == "true" or "." in bucket
    return S3Store(bucket, f"{scheme}://{host}", region or "us-east-1", is_path_style, None)


def _store_of(spark: Any, path: str, hadoop: Any) -> Store:
    place = spark._jvm.org.apache.hadoop.fs.Path(path)
    system = place.getFileSystem(hadoop)
    kind = system.getClass().getName()
    if kind == "org.apache.hadoop.fs.s3a.S3AFileSystem":
        conf = system.getConf()  # in which a bucket's own settings have replaced the general ones
        store = s3_store(
            system.getUri().getHost(),
            lambda name: conf.getTrimmed(f"fs.s3a.{name}", ""),
            system.getBucketLocation,
        )
        return replace(store, keys=_keys_of(system.shareCredentials("igspark")))
    if kind == "org.apache.hadoop.hdfs.DistributedFileSystem":
        return _web_hdfs(spark, system, place, split_root(path)[1])
    raise NotScannable(f"only Hadoop can read {path.partition(':')[0]}: paths")


def _keys_of(providers: Any) -> tuple[str, str, str | None] | None:
    """Whichever provider gives them: static keys, a role, a keystore or the machine's profile."""
    try:
        if "resolveCredentials" in dir(providers):  # from Hadoop 3.4, with AWS's second SDK
            own = providers.resolveCredentials()
            access, secret, token = own.accessKeyId(), own.secretAccessKey(), "sessionToken"
        else:
            own = providers.getCredentials()
            access, secret = own.getAWSAccessKeyId(), own.getAWSSecretKey()
            token = "getSessionToken"
    finally:
        providers.close()
    if not access:  # a public bucket
        return None
    return access, secret, getattr(own, token)() if token in dir(own) else None


def _web_hdfs(spark: Any, system: Any, place: Any, name: str) -> WebHdfsStore:
    """The name node that gives the same account of a file as the one that Hadoop talks to."""
    users, conf = spark._jvm.org.apache.hadoop.security.UserGroupInformation, system.getConf()
    if users.isSecurityEnabled():
        raise NotScannable("only Hadoop can sign in with Kerberos")
    host, key = system.getUri().getHost(), "dfs.namenode.http-address"
    named = conf.getValByRegex(rf"^{re.escape(key)}\.\Q{host}\E(\.|$)").values()
    port = conf.get(key, ":9870").rpartition(":")[2]
    status, user = system.getFileStatus(place), users.getCurrentUser().getShortUserName()
    for address in sorted(named) or [f"{host}:{port}"]:
        with suppress(OSError):
            found = WebHdfsStore(address, user, PROBE_SECONDS).status(name)
            if found["modificationTime"] == status.getModificationTime():
                return WebHdfsStore(address, user)
    raise NotScannable(f"WebHDFS does not answer at {key}")
