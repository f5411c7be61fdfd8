#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>

#include "agent/code/exchange.h"
#include "agent/code/folder.h"
#include "base/system.h"
#include "protocol/code.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

namespace fs = std::filesystem;
using protocol::Archive;
using protocol::ArchiveEntry;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr mode_t kFile = S_IFREG | 0644, kLink = S_IFLNK | 0777;

std::string packed(const std::vector<ArchiveEntry>& entries) {
  protocol::ArchiveWriter writer(protocol::kMaxCodeBytes);
  for (const ArchiveEntry& entry : entries) writer.add(entry);
  return writer.finish();
}

void expect_refusal(const std::string& bytes, const char* reason) {
  EXPECT_THAT([&] { Archive{bytes}; }, ThrowsMessage<ConfigError>(HasSubstr(reason)));
}

TEST(Archive, RefusesEntriesThatWouldLeaveTheFolder) {
  for (const char* path : {"../x", "a/../../x", "/etc/x", "a//b", "", ".", "a/"})
    expect_refusal(packed({{path, kFile, "x"}}), "would leave its folder");
  expect_refusal(packed({{"a", kLink, "/etc"}, {"a.b", kFile, ""}, {"a/x", kFile, ""}}),
                 "would leave its folder");
  expect_refusal(packed({{"a/x", kFile, ""}, {"a", kLink, "/etc"}}), "out of order");
  expect_refusal(packed({{"a", S_IFCHR | 0644, ""}}), "malformed");
}

TEST(Archive, RefusesDamageAndExcess) {
  std::string bytes = packed({{"a", kFile, std::string(1000, 'x')}});
  for (std::size_t size = 0; size < bytes.size(); ++size)
    expect_refusal(bytes.substr(0, size), "damaged");
  bytes[bytes.size() / 2] ^= 1;
  expect_refusal(bytes, "damaged");
  expect_refusal(packed({{"a", kFile, std::string(protocol::kMaxUnpackedBytes * 5 / 4, 0)}}),
                 "over 128 MiB");
}

TEST(CodeShelf, KeepsWhatRunsWhateverElseIsPushed) {
  CodeShelf shelf;
  shelf.put("running", packed({}));
  shelf.pin("running");
  for (const char* version : {"a", "b", "c"}) shelf.put(version, packed({}));
  EXPECT_THROW(shelf.put("d", "no archive"), ConfigError);
  EXPECT_TRUE(shelf.find("running") && shelf.find("b") && shelf.find("c"));
  EXPECT_FALSE(shelf.find("a") || shelf.find("d"));
}

class Unpacking : public testing::Test {
 protected:
  Unpacking() { fs::create_directories(inside_); }
  ~Unpacking() override { fs::remove_all(root_); }

  std::vector<std::string> update(const std::vector<ArchiveEntry>& entries) {
    return folder_.update(Archive(packed(entries)));
  }

  const fs::path root_ = fs::temp_directory_path() / ("code-test-" + random_name());
  const fs::path inside_ = root_ / "inside";
  CodeFolder folder_{inside_};
};

TEST_F(Unpacking, ChangesOnlyWhatDiffersAndKeepsWhatRanksWrote) {
  update(
      {{"a.py", kFile, "1"}, {"gone/b.py", kFile, "b"}, {"run", kFile, ""}, {"same", kFile, "s"}});
  fs::create_directory(inside_ / "gone/__pycache__");
  fs::create_directory(inside_ / "__pycache__");
  std::ofstream(inside_ / "results") << "kept";
  EXPECT_THAT(update({{"a.py", kFile, "2"}, {"run", S_IFREG | 04755, ""}, {"same", kFile, "s"}}),
              ElementsAre("gone/b.py", "a.py", "run"));
  EXPECT_EQ(read_small_file(inside_ / "a.py") + read_small_file(inside_ / "results"), "2kept");
  EXPECT_EQ(fs::status(inside_ / "run").permissions(), fs::perms(0755));
  EXPECT_FALSE(fs::exists(inside_ / "gone") || fs::exists(inside_ / "__pycache__"));
}

TEST_F(Unpacking, SetsAsideWhatRanksWroteWhereTheCodeNeedsThePlace) {
  fs::create_directory(inside_ / "out");
  for (const char* path : {"out/results", "log", "log.displaced-1"})
    std::ofstream(inside_ / path) << path;
  update({{"log/a", kFile, "a"}, {"out", kLink, "/scratch"}});
  EXPECT_THAT(folder_.displaced(), ElementsAre("log.displaced-2", "out.displaced-1"));
  EXPECT_EQ(read_small_file(inside_ / "out.displaced-1/results"), "out/results");
  EXPECT_EQ(read_small_file(inside_ / "log.displaced-2"), "log");
  EXPECT_EQ(fs::read_symlink(inside_ / "out"), "/scratch");
}

TEST_F(Unpacking, NeverWritesOrRemovesThroughALink) {
  fs::create_directory(root_ / "outside");
  std::ofstream(root_ / "outside/x") << "theirs";
  update({{"a", kLink, "../outside"}, {"b", kLink, "../outside/x"}, {"c/x", kFile, ""}});
  fs::remove_all(inside_ / "c");
  fs::create_symlink("../outside", inside_ / "c");
  fs::create_symlink("../outside", inside_ / "d");
  update({{"a/x", kFile, "ours"}, {"b", kFile, "ours"}, {"d/x", kFile, "ours"}});
  EXPECT_EQ(read_small_file(root_ / "outside/x"), "theirs");
  EXPECT_EQ(read_small_file(inside_ / "a/x"), "ours");
  update({{"a", kFile, "a file again"}});
  EXPECT_EQ(read_small_file(inside_ / "a"), "a file again");
}

}  // namespace
}  // namespace rankwise::agent
