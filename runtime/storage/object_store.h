#pragma once

#include <memory>

#include "storage/location.h"
#include "storage/s3_client.h"

namespace rankwise::storage {

std::unique_ptr<Storage> open_object_store(S3Url root, std::unique_ptr<S3Client> client);

}  // namespace rankwise::storage
