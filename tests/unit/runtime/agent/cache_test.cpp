#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "agent/cache/folder.h"
#include "agent/cache/transfer.h"
#include "base/system.h"
#include "net/socket.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Key;

class CacheTransfer : public testing::Test {
 protected:
  ~CacheTransfer() override { fs::remove_all(root_); }

  void write(const std::string& name, const std::string& text, int age_seconds = 60) {
    const fs::path path = root_ / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::seconds(age_seconds));
  }

  template <class Serve>
  std::size_t fetch_from(Serve serve, std::string_view prefix = "") {
    auto [ours, theirs] = local_socket_pair();
    const std::jthread server([&serve, socket = std::move(theirs)]() mutable {
      Channel channel(std::move(socket), 4096);
      serve(channel);
    });
    Channel channel(std::move(ours), 0);
    return fetch_cache(channel, root_ / "to", "ours", prefix);
  }

  std::size_t fetch(const std::string& processor = "ours", std::string_view prefix = "") {
    return fetch_from([&](Channel& channel) { serve_cache(channel, root_ / "from", processor); },
                      prefix);
  }

  const fs::path root_ = fs::temp_directory_path() / ("cache-test-" + random_name());
};

TEST_F(CacheTransfer, BringsOnlyWholeFilesThatAreMissingOrShorter) {
  write("from/a/new", std::string(3 << 20, 'x'));
  write("from/empty", "");
  write("from/grown", "longer");
  write("from/same", "theirs");
  write("from/unfinished.so", "half", -60);
  write("from/a.lock", "");
  write("secret", "text");
  fs::create_symlink(root_ / "secret", root_ / "from/link");
  write("to/grown", "long");
  write("to/same", "oursss");

  EXPECT_EQ(fetch(), 3U);
  EXPECT_THAT(
      settled_files(root_ / "to", ""),
      ElementsAre(std::pair("a/new", 3 << 20), Key("empty"), std::pair("grown", 6), Key("same")));
  EXPECT_EQ(fetch(), 0U);
}

TEST_F(CacheTransfer, BringsNoCodeToAnotherProcessorAndKeepsToThePrefix) {
  for (const char* name : {"from/imports-job", "from/inductor/a.so", "from/jax/b"})
    write(name, "x");
  fetch("another");
  EXPECT_THAT(settled_files(root_ / "to", ""), ElementsAre(Key("imports-job")));
  fetch("ours", kJaxCache);
  EXPECT_THAT(settled_files(root_ / "to", ""), ElementsAre(Key("imports-job"), Key("jax/b")));
}

TEST_F(CacheTransfer, RefusesAnOfferOutsideTheFolderOrPastTheLimits) {
  for (const char* offer : {"1 ../out\n", "1 a/../../out\n", "1 /out\n", "999999999999 large\n"}) {
    const auto serve = [&](Channel& channel) {
      channel.receive();
      channel.send(offer);
    };
    EXPECT_THAT([&] { fetch_from(serve); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("outside the cache")));
  }
  EXPECT_FALSE(fs::exists(root_));
}

}  // namespace
}  // namespace rankwise::agent
