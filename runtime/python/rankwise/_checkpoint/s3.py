"""The requests of runtime/storage/s3_client.h, sent by boto3. C++ splits, retries and checks."""

from typing import Any

from rankwise._core import ConfigError, Error

try:
    import boto3
    import botocore.config
    import botocore.exceptions
except ImportError as error:
    raise ConfigError(f"s3:// needs boto3: pip install 'rankwise[s3]' ({error})") from error

CONFIG = botocore.config.Config(
    retries={"total_max_attempts": 1},
    connect_timeout=10,
    read_timeout=60,
    max_pool_connections=32,
    # Other makers' stores refuse the newer checksums, and each file has one of ours.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
UNANSWERED = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
)


class Client:
    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        try:
            self._s3 = boto3.Session().client("s3", config=CONFIG)
        except (botocore.exceptions.BotoCoreError, ValueError) as error:
            raise ConfigError(f"cannot use s3://{bucket}: {error}") from error

    def send(self, request: str, *arguments: Any) -> tuple[Any, tuple[int, str, str] | None]:
        """The result, or the status, code and message of a failure."""
        try:
            return getattr(self, request)(*arguments), None
        except botocore.exceptions.ClientError as error:
            status, details = error.response["ResponseMetadata"], error.response["Error"]
            code, message = details.get("Code") or "", details.get("Message") or ""
            return None, (status["HTTPStatusCode"], code, message)
        except UNANSWERED as error:
            return None, (0, "", str(error))
        except botocore.exceptions.BotoCoreError as error:
            raise Error(f"cannot use s3://{self._bucket}: {error}") from error

    def head(self, key: str) -> tuple[int, str]:
        answer = self._s3.head_object(Bucket=self._bucket, Key=key)
        return answer["ContentLength"], answer["ETag"]

    def get(self, key: str, first: int, last: int) -> Any:
        answer = self._s3.get_object(Bucket=self._bucket, Key=key, Range=f"bytes={first}-{last}")
        return answer["Body"].read()

    def list_page(self, prefix: str, delimiter: str, token: str) -> tuple[list[str], str]:
        options = {"Prefix": prefix, "Delimiter": delimiter, "ContinuationToken": token}
        given = {name: value for name, value in options.items() if value}
        page = self._s3.list_objects_v2(Bucket=self._bucket, **given)
        keys = [entry["Key"] for entry in page.get("Contents", [])]
        folders = [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        return keys + folders, page.get("NextContinuationToken", "")

    def put(self, key: str, body: bytes, only_if_absent: bool) -> Any:
        condition = {"IfNoneMatch": "*"} if only_if_absent else {}
        return self._s3.put_object(Bucket=self._bucket, Key=key, Body=body, **condition)["ETag"]

    def remove(self, key: str) -> None:
        self._s3.delete_object(Bucket=self._bucket, Key=key)

    def begin_upload(self, key: str) -> Any:
        return self._s3.create_multipart_upload(Bucket=self._bucket, Key=key)["UploadId"]

    def put_part(self, key: str, upload: str, number: int, body: bytes) -> Any:
        return self._s3.upload_part(
            Bucket=self._bucket, Key=key, UploadId=upload, PartNumber=number, Body=body
        )["ETag"]

    def finish_upload(self, key: str, upload: str, etags: list[str]) -> Any:
        parts = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
        return self._s3.complete_multipart_upload(
            Bucket=self._bucket, Key=key, UploadId=upload, MultipartUpload={"Parts": parts}
        )["ETag"]

    def abort_upload(self, key: str, upload: str) -> None:
        self._s3.abort_multipart_upload(Bucket=self._bucket, Key=key, UploadId=upload)

    def list_uploads(self, prefix: str) -> list[tuple[str, str]]:
        page = self._s3.list_multipart_uploads(Bucket=self._bucket, Prefix=prefix)
        return [(upload["Key"], upload["UploadId"]) for upload in page.get("Uploads", [])]
