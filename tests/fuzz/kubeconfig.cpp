// Reads a kubeconfig. It connects to nothing and runs no exec plugin.
#include "kube/kubeconfig.h"

#include <cstdint>
#include <fstream>

#include "support/temp_dir.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const rankwise::test::TempDir folder;
  const std::string text(reinterpret_cast<const char*>(data), size);
  std::ofstream(folder / "config") << text;
  try {
    rankwise::kube::read_kubeconfig(
        {folder / "config"}, "", {{"HTTPS_PROXY", "proxy.test"}, {"NO_PROXY", text.substr(0, 64)}});
  } catch (const rankwise::Error&) {
    return 0;
  }
  return 0;
}
