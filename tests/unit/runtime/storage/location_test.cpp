#include "storage/location.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise::storage {
namespace {

using testing::HasSubstr;

std::string refusal(const std::string& text) {
  return test::error_of<ConfigError>([&] { parse_location(text); });
}

TEST(Location, AUrlMeansTheSameHoweverItIsTyped) {
  for (const char* text : {"s3://bucket/a/b", "s3://bucket/a//b/", "S3://bucket/a/b",
                           "s3:/bucket/a/b", " s3://bucket/a/b\n"}) {
    EXPECT_EQ(parse_location(text), Location(S3Url{"bucket", "a/b"})) << text;
  }
  EXPECT_EQ(parse_location("s3://bucket"), Location(S3Url{"bucket", ""}));
}

TEST(Location, WhatCannotBeServedIsNeverAFolder) {
  EXPECT_THAT(refusal("gs://bucket/run"), HasSubstr("gs:// is not served"));
  EXPECT_THAT(refusal("https:/example.com/run"), HasSubstr("https:// is not served"));
  EXPECT_THAT(refusal("s3:bucket/run"), HasSubstr("s3://bucket/folder"));
  EXPECT_THAT(refusal("s3://"), HasSubstr("bucket's name"));
  EXPECT_THAT(refusal("s3://localhost:9000/bucket"), HasSubstr("AWS_ENDPOINT_URL"));
  EXPECT_THAT(refusal("s3://bucket/run?region=x"), HasSubstr("no options"));
  EXPECT_THAT(refusal("s3://bucket/../run"), HasSubstr(".."));
  EXPECT_THAT(refusal("/workspace/s3:/bucket/run"), HasSubstr("URL inside a path"));
  EXPECT_THAT(refusal("\"s3://bucket/run\""), HasSubstr("URL inside a path"));
  EXPECT_THAT(refusal(" "), HasSubstr("empty"));
  EXPECT_EQ(parse_location("/runs/12:30/"), Location(Path("/runs/12:30")));
}

TEST(Location, ATildeIsTheHomeFolderUnlessAFolderHasThatName) {
  const test::TempDir temp;
  const Path before = std::filesystem::current_path();
  std::filesystem::current_path(temp.path());
  ::setenv("HOME", "/home/trainer", 1);
  EXPECT_EQ(parse_location("~/run"), Location(Path("/home/trainer/run")));
  EXPECT_THAT(refusal("~other/run"), HasSubstr("only ~/"));
  for (const char* text : {"~/run", "s3:/bucket/run"}) {
    std::filesystem::create_directories(text);
    EXPECT_THAT(refusal(text), HasSubstr("exists too"));
    EXPECT_TRUE(std::filesystem::equivalent(
        std::get<Path>(parse_location(std::string("./") + text)), text));
  }
  std::filesystem::current_path(before);
}

}  // namespace
}  // namespace rankwise::storage
