#include <rankwise/checkpoints.h>
#include <rankwise/communicator.h>
#include <rankwise/data_loader.h>
#include <rankwise/device_loader.h>
#include <rankwise/init.h>
#include <rankwise/process_state.h>
#include <rankwise/seeds.h>
#include <rankwise/sources.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

#include "model.h"
#include "options.h"

namespace rw = rankwise;

namespace fashion {
namespace {

constexpr double kPeakRate = 0.15;
constexpr int kWarmUpSteps = 25;
constexpr int kStepsPerLine = 50;

Images images_of(const rw::Batch& batch) {
  if (batch.shape("x") != rw::Shape{batch.size(), 28, 28} ||
      batch.shape("y") != rw::Shape{batch.size()}) {
    throw rw::DataError("the data must be images of 28 x 28 pixels, with one label each");
  }
  return {batch.get<std::uint8_t>("x").data(), batch.get<std::uint8_t>("y").data(),
          static_cast<int>(batch.valid())};
}

/// `Loader` is DataLoader on the CPU, and DeviceLoader on a GPU.
template <class Loader>
class Trainer {
 public:
  Trainer(Options options, std::unique_ptr<Model> model)
      : options_(std::move(options)), model_(std::move(model)) {}

  void run() {
    rw::set_seed();  // the job's seed: every rank builds the same model
    model_->set_parameters(initial_parameters(rw::generator()));
    rw::seed_per_rank();  // from here on, dropout differs
    say("training on %d ranks (%s, %s) for %" PRId64 " steps, attempt %d\n", world_.size(),
        state_.backend().c_str(), state_.device().name().c_str(), total_steps_, state_.attempt());
    if (!options_.checkpoint_dir.empty()) resume();

    // A run that resumes after its last step has only the validation left.
    Score test = step_ < total_steps_ ? Score{} : validate();
    while (step_ < total_steps_) {
      for (const rw::Batch& batch : training_) {
        take_step(batch);
        if (step_ % kStepsPerLine == 0) show_progress();
        if (!checkpoints_) continue;
        const bool stopping = state_.should_stop();
        if (step_ % options_.checkpoint_every == 0) checkpoints_->save(step_);
        checkpoints_->snapshot(step_);
        if (stopping) return say("stopped at step %" PRId64 "\n", step_);
      }
      test = validate();
    }
    say("test accuracy %.2f%% on %.0f samples; weights %016" PRIx64 " identical on %d ranks\n",
        100 * test.correct / test.samples, test.samples, agreed_digest(), world_.size());
  }

  // What a checkpoint holds beside the model, the loader and the generators.
  rw::Config state_dict() const { return {{"step", step_}, {"batch_size", options_.batch_size}}; }
  void load_state_dict(const rw::Config& saved) {
    if (saved.get<int>("batch_size") != options_.batch_size) {
      throw rw::ConfigError("the checkpoint needs --batch-size " + saved["batch_size"].dump());
    }
    step_ = saved.get<std::int64_t>("step");
  }

 private:
  Loader open(const std::string& split, bool shuffle) const {
    const std::string prefix = options_.data + "/" + split;
    const rw::Config files{{"x", prefix + "-images-idx3-ubyte.gz"},
                           {"y", prefix + "-labels-idx1-ubyte.gz"}};
    return Loader(rw::DataLoader(rw::dataset<rw::ArrayDataset>(files),
                                 {.batch_size = options_.batch_size / state_.world_size(),
                                  .shuffle = shuffle,
                                  .workers = workers_}));
  }

  void resume() {
    checkpoints_.emplace(options_.checkpoint_dir);
    checkpoints_->track(training_);
    checkpoints_->track(*this, "trainer");
    track(&Parameters::weights, "weights");
    track(&Parameters::velocity, "velocity");
    if (const auto saved = checkpoints_->resume()) {
      model_->set_parameters(parameters_);
      say("resumed at step %" PRId64 " from %s\n", step_, saved->location.c_str());
    }
  }

  // Through a copy, because the model may be on a GPU.
  void track(std::vector<float> Parameters::* part, const std::string& name) {
    const auto fetch = [this, part] {
      return rw::Buffer(parameters_.*part = model_->parameters().*part);
    };
    checkpoints_->track(fetch, name, /*replicated=*/true);
  }

  void take_step(const rw::Batch& batch) {
    const rw::Generator dropout(rw::generator().next64());
    world_.all_reduce(model_->differentiate(images_of(batch), dropout), rw::Reduce::sum);
    const auto done = static_cast<double>(step_++);
    const double rate = kPeakRate * std::min(1.0, (done + 1) / kWarmUpSteps) *
                        (1 - done / static_cast<double>(total_steps_));
    model_->update(static_cast<float>(rate / options_.batch_size));
    state_.report(step_, total_steps_, metrics_);
  }

  void show_progress() {
    const Score score = score_of_all_ranks();
    metrics_["loss"] = score.loss / score.samples;
    say("step %" PRId64 "/%" PRId64 "  loss %.4f\n", step_, total_steps_, metrics_["loss"]);
  }

  Score validate() {
    model_->take_score();
    for (const rw::Batch& batch : validation_) model_->evaluate(images_of(batch));
    const Score score = score_of_all_ranks();
    metrics_["accuracy"] = score.correct / score.samples;
    state_.report(step_, total_steps_, metrics_);
    say("epoch %" PRIu64 "/%d  test loss %.4f  accuracy %.2f%%\n", training_.epoch(),
        options_.epochs, score.loss / score.samples, 100 * metrics_["accuracy"]);
    return score;
  }

  Score score_of_all_ranks() {
    const Score mine = model_->take_score();
    std::array sums{mine.samples, mine.correct, mine.loss};
    world_.all_reduce(sums);
    if (!std::isfinite(sums[2])) {
      throw rw::Error("the loss is not a number: a label is above 9, or training diverged");
    }
    return {sums[0], sums[1], sums[2]};
  }

  std::uint64_t agreed_digest() {
    const std::array mine{digest_of(model_->parameters())};
    std::vector<std::uint64_t> all(world_.size());
    world_.all_gather(mine, all);
    if (std::ranges::count(all, mine[0]) != world_.size()) {
      throw rw::Error("the ranks ended with different weights");
    }
    return mine[0];
  }

  void say(const char* format, auto... values) const {
    if (!state_.is_main_process()) return;
    std::printf(format, values...);
    std::fflush(stdout);
  }

  Options options_;
  std::unique_ptr<Model> model_;
  Parameters parameters_;
  rw::ProcessState state_;
  rw::WorkerPool workers_{options_.workers};
  Loader training_ = open("train", true);
  Loader validation_ = open("t10k", false);
  rw::Communicator world_{state_};
  std::optional<rw::Checkpoints> checkpoints_;
  std::int64_t total_steps_ = static_cast<std::int64_t>(training_.size()) * options_.epochs;
  std::int64_t step_ = 0;
  std::map<std::string, double> metrics_;
};

void train(const Options& options) {
  const rw::ProcessState state;
  if (state.topology().replicas() != state.world_size()) {
    throw rw::ConfigError("this example is only data-parallel, but the topology is " +
                          state.topology().to_string());
  }
  if (options.batch_size % state.world_size() != 0) {
    throw rw::ConfigError("--batch-size must be a multiple of the " +
                          std::to_string(state.world_size()) + " ranks");
  }
  if (state.device().is_cuda()) {
    Trainer<rw::DeviceLoader>(options, make_cuda_model(options.batch_size)).run();
  } else {
    Trainer<rw::DataLoader>(options, make_cpu_model()).run();
  }
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  rw::init(argc, argv);
  try {
    if (const auto options = fashion::parse_options(argc, argv)) fashion::train(*options);
    return 0;
  } catch (const rw::Error& error) {
    std::fprintf(stderr, "fashion-mnist: %s\n", error.what());
    return 1;
  }
}
