// rankwise::s3: the requests of storage/s3_client.h, sent by the AWS SDK for C++.
#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <mutex>

#include "base/environment.h"
#include "base/strformat.h"
#include "storage/s3_client.h"

namespace rankwise::storage {
namespace {

namespace model = Aws::S3::Model;

Aws::S3::S3ClientConfiguration configuration() {
  Aws::S3::S3ClientConfiguration config;
  config.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  config.connectTimeoutMs = 10'000;
  config.requestTimeoutMs = 60'000;  // with no byte moving
  config.allowSystemProxy = true;
  config.caFile = get_variable("AWS_CA_BUNDLE").value_or("");
  config.endpointOverride =
      get_variable("AWS_ENDPOINT_URL_S3").value_or(get_variable("AWS_ENDPOINT_URL").value_or(""));
  // Other makers' stores have no host name for each bucket, and refuse the newer checksums.
  config.useVirtualAddressing = config.endpointOverride.empty();
  config.checksumConfig.requestChecksumCalculation =
      Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  config.checksumConfig.responseChecksumValidation =
      Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  return config;
}

/// Without any, the SDK would send its requests unsigned.
std::shared_ptr<Aws::Auth::AWSCredentialsProvider> credentials(const std::string& bucket) {
  auto chain = std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
  if (!chain->GetAWSCredentials().IsEmpty()) return chain;
  throw Error(strformat("cannot use s3://{}: no AWS credentials were found", bucket));
}

template <class Outcome>
auto result_of(Outcome outcome) {
  if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();
  const auto& error = outcome.GetError();
  const bool was_answered = error.GetErrorType() != Aws::S3::S3Errors::NETWORK_CONNECTION;
  throw S3Error(was_answered ? std::max(static_cast<int>(error.GetResponseCode()), 0) : 0,
                error.GetExceptionName(), error.GetMessage());
}

/// Sends bytes without copying them.
class Body {
 public:
  explicit Body(Bytes bytes)
      : buffer_(reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data())),
                bytes.size()) {}
  std::shared_ptr<Aws::IOStream> stream() { return std::make_shared<Aws::IOStream>(&buffer_); }

 private:
  Aws::Utils::Stream::PreallocatedStreamBuf buffer_;
};

class AwsClient : public S3Client {
 public:
  explicit AwsClient(const std::string& bucket)
      : bucket_(bucket), s3_(credentials(bucket), nullptr, configuration()) {}

  FileInfo head(const std::string& key) override {
    const auto result = result_of(s3_.HeadObject(on<model::HeadObjectRequest>(key)));
    return {static_cast<std::uint64_t>(result.GetContentLength()), result.GetETag()};
  }

  std::size_t get(const std::string& key, std::uint64_t offset, MutableBytes into) override {
    const std::string range = strformat("bytes={}-{}", offset, offset + into.size() - 1);
    auto result = result_of(s3_.GetObject(on<model::GetObjectRequest>(key).WithRange(range)));
    result.GetBody().read(reinterpret_cast<char*>(into.data()), std::ssize(into));
    return std::max<std::size_t>(result.GetBody().gcount(), result.GetContentLength());
  }

  S3Page list(const std::string& prefix, const std::string& delimiter,
              const std::string& token) override {
    auto request = model::ListObjectsV2Request().WithBucket(bucket_).WithPrefix(prefix);
    if (!delimiter.empty()) request.SetDelimiter(delimiter);
    if (!token.empty()) request.SetContinuationToken(token);
    const auto result = result_of(s3_.ListObjectsV2(request));
    S3Page page{.next_token = result.GetNextContinuationToken()};
    for (const auto& object : result.GetContents()) page.keys.push_back(object.GetKey());
    for (const auto& folder : result.GetCommonPrefixes()) page.keys.push_back(folder.GetPrefix());
    return page;
  }

  std::string put(const std::string& key, Bytes bytes, bool only_if_absent) override {
    Body body(bytes);
    auto request = on<model::PutObjectRequest>(key);
    request.SetBody(body.stream());
    if (only_if_absent) request.SetIfNoneMatch("*");
    return result_of(s3_.PutObject(request)).GetETag();
  }

  void remove(const std::string& key) override {
    result_of(s3_.DeleteObject(on<model::DeleteObjectRequest>(key)));
  }

  std::string begin_upload(const std::string& key) override {
    return result_of(s3_.CreateMultipartUpload(on<model::CreateMultipartUploadRequest>(key)))
        .GetUploadId();
  }

  std::string put_part(const S3Upload& upload, int number, Bytes bytes) override {
    Body body(bytes);
    auto request = on<model::UploadPartRequest>(upload).WithPartNumber(number);
    request.SetBody(body.stream());
    return result_of(s3_.UploadPart(request)).GetETag();
  }

  std::string finish_upload(const S3Upload& upload,
                            const std::vector<std::string>& etags) override {
    model::CompletedMultipartUpload parts;
    int number = 0;
    for (const std::string& etag : etags)
      parts.AddParts(model::CompletedPart().WithPartNumber(++number).WithETag(etag));
    const auto request =
        on<model::CompleteMultipartUploadRequest>(upload).WithMultipartUpload(parts);
    return result_of(s3_.CompleteMultipartUpload(request)).GetETag();
  }

  void abort_upload(const S3Upload& upload) override {
    result_of(s3_.AbortMultipartUpload(on<model::AbortMultipartUploadRequest>(upload)));
  }

  std::vector<S3Upload> list_uploads(const std::string& prefix) override {
    const auto result = result_of(s3_.ListMultipartUploads(
        model::ListMultipartUploadsRequest().WithBucket(bucket_).WithPrefix(prefix)));
    std::vector<S3Upload> uploads;
    for (const auto& upload : result.GetUploads())
      uploads.push_back({upload.GetKey(), upload.GetUploadId()});
    return uploads;
  }

 private:
  template <class Request>
  Request on(const std::string& key) const {
    return Request().WithBucket(bucket_).WithKey(key);
  }
  template <class Request>
  Request on(const S3Upload& upload) const {
    return on<Request>(upload.key).WithUploadId(upload.id);
  }

  std::string bucket_;
  Aws::S3::S3Client s3_;
};

std::unique_ptr<S3Client> connect_through_sdk(const std::string& bucket) {
  // The SDK counts these, so a program may use it too. It is never shut down: a thread may still
  // be sending while the process exits.
  static std::once_flag started;
  std::call_once(started, [] { Aws::InitAPI({}); });
  return std::make_unique<AwsClient>(bucket);
}

}  // namespace

extern "C" const bool rankwise_s3_is_linked = (set_s3_connector(connect_through_sdk), true);

}  // namespace rankwise::storage
