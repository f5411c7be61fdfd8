// Everything that the plugin does with a file: read, check, convert, plan and write it again.
#include <cstdint>
#include <cstdlib>

#include "cli/convert/draft.h"
#include "cli/local/node_command.h"
#include "cli/manifest/check.h"
#include "cli/manifest/schema.h"

namespace {

using namespace rankwise;

void use(const cli::Manifest& manifest) {
  const std::string written = kube::yaml::to_yaml(manifest.object);
  if (kube::yaml::read_documents(written, "written").size() != 1) std::abort();
  const std::string kind = text_at(manifest.object, "kind");
  if (kind == "PyTorchJob") cli::check_job(cli::draft_from_pytorch_job(manifest).finish());
  if (kind == "Job") cli::check_job(cli::draft_from_indexed_job(manifest).finish());
  const cli::Verdict verdict = cli::check_job(manifest);
  for (const job::Problem& problem : verdict.refusals) manifest.describe(problem);
  if (!verdict.can_run()) return;
  cli::plan_locally(job::parse_job(cli::without_nulls(manifest.object)), {.master_port = 29500});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  cli::Manifests manifests;
  cli::read_manifest_text({reinterpret_cast<const char*>(data), size}, "input", manifests);
  for (const cli::Manifest& manifest : manifests.objects) {
    try {
      use(manifest);
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
