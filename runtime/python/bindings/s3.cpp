// Lends the C++ object store the boto3 client in rankwise/_checkpoint/s3.py.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "bindings.h"
#include "gil.h"
#include "storage/s3_client.h"

namespace rankwise::python {
namespace {

using storage::Bytes;
using storage::S3Upload;

nb::bytes to_bytes(Bytes body) { return nb::bytes(body.data(), body.size()); }

class BotoClient : public storage::S3Client {
 public:
  explicit BotoClient(const std::string& bucket) {
    const GilHeld gil;
    client_ = call_python(nb::module_::import_("rankwise._checkpoint.s3").attr("Client"), bucket);
  }
  ~BotoClient() override {
    const GilHeld gil;
    client_.reset();
  }

  storage::FileInfo head(const std::string& key) override {
    auto [size, etag] = ask<std::pair<std::uint64_t, std::string>>("head", key);
    return {size, std::move(etag)};
  }

  std::size_t get(const std::string& key, std::uint64_t offset,
                  storage::MutableBytes into) override {
    const GilHeld gil;
    const auto body = nb::cast<nb::bytes>(send("get", key, offset, offset + into.size() - 1));
    std::memcpy(into.data(), body.data(), std::min(body.size(), into.size()));
    return body.size();
  }

  storage::S3Page list(const std::string& prefix, const std::string& delimiter,
                       const std::string& token) override {
    auto [keys, next] = ask<std::pair<std::vector<std::string>, std::string>>("list_page", prefix,
                                                                              delimiter, token);
    return {std::move(keys), std::move(next)};
  }

  std::string put(const std::string& key, Bytes body, bool only_if_absent) override {
    const GilHeld gil;
    return ask<std::string>("put", key, to_bytes(body), only_if_absent);
  }

  void remove(const std::string& key) override {
    const GilHeld gil;
    send("remove", key);
  }

  std::string begin_upload(const std::string& key) override {
    return ask<std::string>("begin_upload", key);
  }

  std::string put_part(const S3Upload& upload, int number, Bytes body) override {
    const GilHeld gil;
    return ask<std::string>("put_part", upload.key, upload.id, number, to_bytes(body));
  }

  std::string finish_upload(const S3Upload& upload,
                            const std::vector<std::string>& etags) override {
    return ask<std::string>("finish_upload", upload.key, upload.id, etags);
  }

  void abort_upload(const S3Upload& upload) override {
    const GilHeld gil;
    send("abort_upload", upload.key, upload.id);
  }

  std::vector<S3Upload> list_uploads(const std::string& prefix) override {
    std::vector<S3Upload> uploads;
    for (auto& [key, id] :
         ask<std::vector<std::pair<std::string, std::string>>>("list_uploads", prefix)) {
      uploads.push_back({std::move(key), std::move(id)});
    }
    return uploads;
  }

 private:
  /// With the GIL.
  nb::object send(const char* request, const auto&... arguments) {
    const nb::object answer = call_python(client_.attr("send"), request, arguments...);
    if (answer[1].is_none()) return answer[0];
    const auto [status, code, message] =
        nb::cast<std::tuple<int, std::string, std::string>>(answer[1]);
    throw storage::S3Error(status, code, message);
  }

  template <class Result>
  Result ask(const char* request, const auto&... arguments) {
    const GilHeld gil;
    return nb::cast<Result>(send(request, arguments...));
  }

  nb::object client_;
};

}  // namespace

void connect_s3_through_boto() {
  storage::set_s3_connector(
      [](const std::string& bucket) { return std::make_unique<BotoClient>(bucket); });
}

}  // namespace rankwise::python
