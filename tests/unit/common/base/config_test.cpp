#include "rankwise/config.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace rankwise {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Config, SurvivesJson) {
  const Config config{{"path", "/data"},
                      {"big", UINT64_MAX},
                      {"low", INT64_MIN},
                      {"nested", {{"rate", 0.1}, {"on", true}, {"none", nullptr}}},
                      {"sizes", std::vector{784, 10}}};
  const Config copy = Config::parse(config.dump());
  EXPECT_EQ(copy, config);
  EXPECT_EQ(copy.get<std::uint64_t>("big"), UINT64_MAX);
  EXPECT_EQ(copy["nested"].get<double>("rate"), 0.1);
  EXPECT_THAT(copy.get<std::vector<int>>("sizes"), ElementsAre(784, 10));
}

TEST(Config, OnePairOfStringsIsAMap) {
  const Config config = {{"path", "/data"}};
  EXPECT_EQ(config.get("path", "other"), "/data");
  EXPECT_EQ(config.get("epochs", 3), 3);
}

TEST(Config, ErrorsNameTheKeyAndTheValue) {
  const Config config{{"epochs", "many"}, {"size", 300}};
  EXPECT_THAT(error_of([&] { config.at("path"); }), HasSubstr("\"path\" is missing"));
  EXPECT_EQ(error_of([&] { config.get("epochs", 1); }),
            "\"epochs\": expected an integer, got \"many\"");
  EXPECT_THAT(error_of([&] { config.get<std::uint8_t>("size"); }), HasSubstr("0 to 255, got 300"));
}

TEST(Config, RefusesBrokenOrDeepJson) {
  EXPECT_THAT(error_of([] { Config::parse("{\"a\":"); }), HasSubstr("not valid JSON"));
  const std::string deep = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_THAT(error_of([&] { Config::parse(deep); }), HasSubstr("deeper than 64"));
}

}  // namespace
}  // namespace rankwise
