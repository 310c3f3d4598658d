"""An S3 server, and HDFS with YARN, on loopback."""

import json
import os
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow.fs
import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

from tests.deployed.libraries import class_path
from tests.support import free_port, running, wait_for

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
REGION = "us-east-1"
KEYS = {"analyst": "analyst-secret", "guest": "guest-secret"}
OPENED = ("java.lang", "java.lang.reflect", "java.net", "java.util", "sun.nio.ch")


def upload(spark, folder, target):
    path = spark._jvm.org.apache.hadoop.fs.Path
    system = path(target).getFileSystem(spark._jsc.hadoopConfiguration())
    for file in Path(folder).rglob("*.parquet"):
        system.copyFromLocalFile(path(f"file:{file}"), path(f"{target}/{file.relative_to(folder)}"))


class Relay(socketserver.ThreadingTCPServer):
    """Passes HTTP on to a port, notes each request's head, and holds each for `delay` seconds."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.delay, self.requests = port, 0, []
        self.before = lambda request: None
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            for own in (client, server):
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass, args=(server, client), daemon=True).start()
            self._pass(client, server)

    def _pass(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                    self.requests.append(data.partition(b"\r\n\r\n")[0].decode())
                    self.before(self.requests[-1])
                    time.sleep(self.delay)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


class S3:
    """The analyst may do anything, and the guest may read the bucket `open`."""

    def __init__(self, relay):
        self.relay = relay
        self.client = pyarrow.fs.S3FileSystem(
            endpoint_override=relay.endpoint,
            region=REGION,
            access_key="analyst",
            secret_key=KEYS["analyst"],
            allow_bucket_creation=True,
        )
        self.hadoop = {
            "fs.s3a.endpoint": relay.endpoint,
            "fs.s3a.endpoint.region": REGION,
            "fs.s3a.path.style.access": "true",
            "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a."
            "SimpleAWSCredentialsProvider",
            "fs.s3a.access.key": "analyst",
            "fs.s3a.secret.key": KEYS["analyst"],
        }
        self.settings = {f"spark.hadoop.{key}": own for key, own in self.hadoop.items()}


@contextmanager
def s3_server(home):
    rights = {"analyst": ["Admin", "Read", "Write", "List"], "guest": ["Read:open", "List:open"]}
    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": KEYS[name]}],
            "actions": own,
        }
        for name, own in rights.items()
    ]
    (home / "s3.json").write_text(json.dumps({"identities": identities}))
    roles = ("master", "volume", "filer", "s3")
    ports = {f"{role}.port{kind}": free_port() for role in roles for kind in ("", ".grpc")}
    command = [
        *("weed", "server", "-s3", f"-dir={home}", f"-s3.config={home}/s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-volume.max=100", "-master.volumeSizeLimitMB=512"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with running(command, home / "log", cwd=home), Relay(ports["s3.port"]) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        wait_for(lambda: _listens(ports["s3.port"]))
        s3 = S3(relay)
        for bucket in ("lake", "open", "other"):
            s3.client.create_dir(bucket)
        yield s3
        relay.shutdown()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Hadoop:
    def __init__(self, conf_dir, settings):
        self.conf_dir, self.url = conf_dir, settings["fs.defaultFS"]
        self.settings = {
            "spark.hadoop.dfs.namenode.http-address": settings["dfs.namenode.http-address"]
        }


@contextmanager
def hadoop_cluster(home, with_yarn=False):
    """Hadoop's own test cluster, in a JVM of its own. Its settings are written to a folder."""
    jars = f"{Path(pyspark.__file__).parent}/jars/*"
    with ExitStack() as stack:
        log = stack.enter_context(open(home / "log", "w"))
        port, process = launch_gateway(
            classpath=os.pathsep.join([class_path("cluster"), jars]),
            javaopts=[
                *("-Xmx1g", f"-Dtest.build.data={home}", f"-Djava.io.tmpdir={home}"),
                "-DHADOOP_USER_NAME=hdfs",  # so that the tests are not its superuser
                *(f"--add-opens=java.base/{own}=ALL-UNNAMED" for own in OPENED),
            ],
            die_on_exit=True,
            redirect_stdout=log,
            redirect_stderr=log,
            cwd=home,
            return_proc=True,
        )
        stack.callback(process.kill)
        options = GatewayParameters(port=port, enable_memory_management=False)
        jvm = JavaGateway(gateway_parameters=options).jvm
        hadoop = jvm.org.apache.hadoop
        conf = hadoop.yarn.conf.YarnConfiguration()
        (hdfs := hadoop.hdfs.MiniDFSCluster.Builder(conf).build()).waitActive()
        anyone = hadoop.fs.permission.FsPermission("777")
        hdfs.getFileSystem().setPermission(hadoop.fs.Path("/"), anyone)
        hdfs.getFileSystem().mkdirs(hadoop.fs.Path("/closed"))
        if with_yarn:
            for key, value in YARN.items():
                conf.set(key, value)
            yarn = hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
            yarn.init(conf)
            yarn.start()
            conf = yarn.getConfig()
        (home / "conf").mkdir()
        for_clients = hadoop.conf.Configuration(False)
        for key in FOR_CLIENTS:
            for_clients.set(key, conf.get(key))
        for name in ("core", "hdfs", "yarn"):
            for_clients.writeXml(site := jvm.java.io.FileWriter(f"{home}/conf/{name}-site.xml"))
            site.close()
        yield Hadoop(home / "conf", {key: conf.get(key) for key in FOR_CLIENTS})


FOR_CLIENTS = (
    *("fs.defaultFS", "dfs.namenode.http-address", "dfs.replication"),
    *(f"yarn.resourcemanager.{own}address" for own in ("", "scheduler.", "webapp.")),
    "yarn.resourcemanager.connect.max-wait.ms",
)
YARN = {
    "yarn.resourcemanager.connect.max-wait.ms": "30000",
    "yarn.resourcemanager.hostname": "127.0.0.1",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.hostname": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "8192",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager."
    "scheduler.fifo.FifoScheduler",
}
