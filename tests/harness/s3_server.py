"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import uuid

import pytest
from harness.waiting import wait_until

KEYS = {"accessKey": "test-key", "secretKey": "test-secret"}
RIGHTS = ["Admin", "Read", "Write", "List"]
READER_KEYS = {"accessKey": "reader-key", "secretKey": "reader-secret"}


def client_variables(port, keys=KEYS, host="127.0.0.1"):
    """With all of these, no client looks for credentials or a region anywhere else."""
    return {
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": host,
    }


def free_ports(count):
    """Below those of harness.ranks, and of the range that clients are given."""
    ports = []
    for port in random.SystemRandom().sample(range(12000, 20000), 200):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
    return ports[:count]


class S3Server:
    def __init__(self, folder, host="127.0.0.1", port=None):
        """Any other host is for a local cluster's own network."""
        import boto3
        import botocore.config

        if not shutil.which("weed"):
            pytest.skip("needs SeaweedFS: run `make setup`")
        identities = [
            {"name": "trainer", "credentials": [KEYS], "actions": RIGHTS},
            {"name": "reader", "credentials": [READER_KEYS], "actions": ["Read", "List"]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = ports["s3.port"] = port or ports["s3.port"]
        self.variables = client_variables(self.port, host=host)
        command = [
            *("weed", "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
            *("-volume.max=30", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.client = boto3.client(
            "s3",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEYS["accessKey"],
            aws_secret_access_key=KEYS["secretKey"],
            region_name="us-east-1",
            config=botocore.config.Config(retries={"total_max_attempts": 1}),
        )

    def __enter__(self):
        try:
            wait_until(self._first_write, lambda error: error is None)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error):
        self._process.kill()
        self._process.wait()

    def new_place(self):
        return BucketPlace(self.client, "tests", uuid.uuid4().hex)

    def _first_write(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="tests")
            self.client.put_object(Bucket="tests", Key="ready", Body=bytes(100_000))
        except Exception as error:
            return error


class BucketPlace:
    """The files under a prefix. FolderPlace has the same methods."""

    def __init__(self, client, bucket, prefix):
        self._client, self._bucket, self._prefix = client, bucket, f"{prefix}/"
        self.location = f"s3://{bucket}/{prefix}"

    def files(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=self._prefix
        )
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return {key.removeprefix(self._prefix) for key in keys if not key.endswith("/")}

    def read(self, name):
        return self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"].read()

    def write(self, name, content):
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def remove(self, name):
        self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def unfinished_uploads(self):
        uploads = self._client.list_multipart_uploads(Bucket=self._bucket).get("Uploads", [])
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(self._prefix)]


class FolderPlace:
    def __init__(self, root):
        self._root, self.location = root, str(root)

    def files(self):
        return {
            str(path.relative_to(self._root)) for path in self._root.rglob("*") if path.is_file()
        }

    def read(self, name):
        return (self._root / name).read_bytes()

    def write(self, name, content):
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        (self._root / name).write_bytes(content)

    def remove(self, name):
        (self._root / name).unlink()
