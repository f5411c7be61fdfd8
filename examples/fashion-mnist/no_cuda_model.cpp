#include <rankwise/error.h>

#include "model.h"

namespace fashion {

std::unique_ptr<Model> make_cuda_model(int /*batch_size*/) {
  throw rankwise::ConfigError("this program was built without CUDA; choose the gloo back end");
}

}  // namespace fashion
