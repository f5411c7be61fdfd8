#include "storage/s3_client.h"

namespace rankwise::storage {
namespace {

S3Connector& chosen_connector() {
  static S3Connector connector;
  return connector;
}

}  // namespace

void set_s3_connector(S3Connector connector) { chosen_connector() = std::move(connector); }

std::unique_ptr<S3Client> connect_s3(const std::string& bucket) {
  if (chosen_connector()) return chosen_connector()(bucket);
  throw ConfigError("s3://" + bucket + " needs a program that is linked with rankwise::s3");
}

}  // namespace rankwise::storage
