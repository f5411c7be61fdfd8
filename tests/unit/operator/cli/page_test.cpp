#include "page/page.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/strformat.h"

namespace rankwise::page {
namespace {

using protocol::History;
using testing::HasSubstr;

History curve(int first, int last) {
  History history;
  for (int second = first; second < last; ++second)
    history.samples.push_back({1e9 + second, 0, second, second == 54'321 ? NAN : 1.0, 1.0});
  return history;
}

TEST(History, ThinsALongCurveEvenlyAndKeepsALossThatWasNotFinite) {
  History history;
  for (int second = 0; second < 100'000; second += 500)
    history.merge(curve(std::max(second - 9, 0), second + 500));
  EXPECT_THAT(history.samples.size(), testing::AllOf(testing::Gt(500), testing::Le(1000)));
  EXPECT_EQ(history.samples.back().step, 99'999);
  EXPECT_EQ(std::ranges::count(history.samples, 54'321, &protocol::Sample::step), 1);
  for (std::size_t i = 1; i < history.samples.size(); ++i)
    EXPECT_LE(history.samples[i].time - history.samples[i - 1].time, 256);
}

TEST(History, IsTheSameHoweverOftenItIsTold) {
  const History first{.attempts = {{0, 1, 2}},
                      .stays = {{"a-0-0", "m", 0, 1}},
                      .faults = {{0, "a-0-0", "Error", 5}}};
  const History second{.attempts = {{0, 4, 5}},
                       .stays = {{"a-0-0", "m", 0, 5, 5, "bye"}},
                       .faults = {{.pod = "a-0-0", .reason = "Error", .time = 5, .output = "why"}}};
  History forwards, backwards;
  for (const History* news : {&first, &second, &first}) forwards.merge(*news);
  for (const History* news : {&second, &first}) backwards.merge(*news);
  EXPECT_EQ(forwards, backwards);
  EXPECT_EQ(forwards, (History{.attempts = {{0, 1, 5}},
                               .stays = {{"a-0-0", "m", 0, 1, 5, "bye"}},
                               .faults = second.faults}));
  EXPECT_EQ(protocol::history_from_json(protocol::history_to_json(forwards)), forwards);
}

Run troubled_run(int faults, char letter) {
  Run run{.began = 1e9, .ended = 1e9 + 1e5};
  History news = curve(0, 100'000);
  for (int i = 0; i < faults; ++i) {
    const std::string pod = strformat("llama-0-m{:06}", i);
    const std::string output = std::string(2000, letter) + strformat("\ncause {}.", i);
    news.attempts.push_back({i, 1e9 + i, 1e9 + i + 1});
    news.stays.push_back({pod, "machine", i % 64, 1e9 + i, 1e9 + i + 1, output.substr(1000)});
    news.faults.push_back({i, pod, "Error", 1e9 + i, 0, 1, "machine", output});
  }
  run.history.merge(news);
  return run;
}

TEST(Page, OfAThousandFaultsHasEveryCauseInUnderTwoMegabytes) {
  for (const char letter : {'x', '&'}) {
    const std::string html = render(troubled_run(1000, letter));
    EXPECT_LT(html.size(), 2'000'000);
    for (const int fault : {0, 500, 999})
      EXPECT_TRUE(html.find(strformat("cause {}.", fault)) != html.npos) << fault;
  }
}

TEST(Page, OfMoreFaultsThanFitKeepsTheLatestAndSaysSo) {
  const std::string html = render(troubled_run(8000, 'x'));
  EXPECT_LT(html.size(), 2'000'000);
  EXPECT_TRUE(html.find("cause 7999.") != html.npos && html.find("left out") != html.npos);
}

TEST(Page, CountsAWaitInTheQueueOnce) {
  const page::Run run{.ended = 100,
                      .work = {.seconds_trained = 45, .seconds_repeated = 5, .seconds_waiting = 10},
                      .seconds_lost = 30,
                      .history = {.queued = {{0, 0, 10}}, .requeued = {{1, 50, 70}}}};
  const std::string html = render(run);
  const std::string table = html.substr(html.find("<table id=time>"), 1000);
  for (const char* row :
       {"Training<td>36.0 s", "Repeated steps<td>4.0 s", "Waiting for data<td>10.0 s",
        "Restarts<td>10.0 s", "The queue<td>30.0 s", "suspended<td>10.0 s"})
    EXPECT_THAT(table, HasSubstr(row));
}

}  // namespace
}  // namespace rankwise::page
