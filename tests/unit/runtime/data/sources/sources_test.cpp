// The formats are checked in tests/python/sources, against files that NumPy and tarfile write.
#include "rankwise/sources.h"

#include <gmock/gmock.h>

#include <fstream>

#include "data/sources/formats.h"
#include "rankwise/data_loader.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise {
namespace {

using namespace std::string_view_literals;
using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

struct Sevens {
  std::uint64_t size() const { return 1; }
  Sample get(std::uint64_t /*index*/, Generator& /*rng*/) const {
    Sample sample;
    sample.set("tokens", std::vector<std::int64_t>{7, 7, 7});
    return sample;
  }
};

class Sources : public testing::Test {
 protected:
  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

  Config tokens() const {
    return {{"path", write("tokens.bin", "\1\2\3\4\5\6")}, {"seq_len", 2}, {"dtype", "uint8"}};
  }

  template <class T>
  static std::vector<T> first_batch(const Dataset& source, std::string_view name) {
    DataLoader loader(source, {.batch_size = 8, .num_workers = 1});
    const Batch batch = *loader.begin();
    return {batch.get<T>(name).begin(), batch.get<T>(name).end()};
  }

 private:
  test::TempDir folder_;
};

TEST_F(Sources, WorkersReadTokenWindows) {
  EXPECT_THAT(first_batch<std::int64_t>(dataset<TokenDataset>(tokens()), "tokens"),
              ElementsAre(1, 2, 3, 3, 4, 5));
}

TEST_F(Sources, ArraysAreReadBySampleAndByBatch) {
  const Config config{{"x", write("x", "\0\0\x0b\1\0\0\0\2\1\2\3\4"sv)}};
  Generator rng(0);
  EXPECT_THAT(ArrayDataset(config).get(1, rng).get<std::int16_t>("x"), ElementsAre(0x0304));
  EXPECT_THAT(first_batch<std::int16_t>(dataset<ArrayDataset>(config), "x"),
              ElementsAre(0x0102, 0x0304));
}

TEST_F(Sources, TarMembersAreReadBySampleAndByBatch) {
  const std::string shard = write("a.txt", "abc") + ".tar";
  write("b.txt", "d");
  const std::string folder = std::filesystem::path(shard).parent_path();
  ASSERT_EQ(std::system(("tar -C " + folder + " -cf " + shard + " a.txt b.txt").c_str()), 0);
  const Config config{{"path", shard}};
  Generator rng(0);
  const Sample sample = TarDataset(config).get(1, rng);
  EXPECT_THAT(sample.get<std::uint8_t>("__key__"), ElementsAre('b'));
  EXPECT_THAT(sample.get<std::uint8_t>("txt"), ElementsAre('d'));
  EXPECT_THAT(first_batch<std::int64_t>(dataset<TarDataset>(config), "txt/offsets"),
              ElementsAre(0, 3, 4));
}

TEST_F(Sources, ABlendTakesAUsersOwnType) {
  const Dataset blend =
      BlendedDataset::of({dataset<TokenDataset>(tokens()), dataset<Sevens>()}, {2, 1});
  EXPECT_THAT(first_batch<std::int64_t>(blend, "tokens"), ElementsAre(7, 7, 7, 1, 2, 3, 3, 4, 5));
}

TEST_F(Sources, MistakesAreNamed) {
  EXPECT_THAT(error_of<ConfigError>([&] { TokenDataset(tokens().set("strides", 1)); }),
              HasSubstr("no option \"strides\"; it has path, seq_len, dtype, stride, format"));
  Generator rng(0);
  EXPECT_THAT(error_of<DataError>([&] { TokenDataset(tokens()).get(2, rng); }),
              HasSubstr("no sample 2 in a dataset of 2"));
}

TEST(Gunzip, StopsAtItsLimit) {
  constexpr auto kHundredZeros =
      "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xa0\x3d\x00\x00\xca\xc6\x88\x99\x64\x00\x00\x00"sv;
  EXPECT_EQ(sources::gunzip(kHundredZeros, 100), std::string(100, '\0'));
  EXPECT_THAT(error_of<DataError>([&] { sources::gunzip(kHundredZeros, 99); }),
              HasSubstr("inflates to over 99 bytes"));
}

}  // namespace
}  // namespace rankwise
