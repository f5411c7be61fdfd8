#include <gmock/gmock.h>

#include "base/strformat.h"
#include "cli/cluster/charts.h"
#include "cli/cluster/log_merge.h"
#include "cli/cluster/status_view.h"
#include "cli/convert/rewrite.h"
#include "cli/local/node_command.h"

namespace rankwise::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(LogCursor, ResumesWithoutAGapOrARepeat) {
  // The two streams of a container may be stamped slightly out of order, or alike.
  const std::vector<std::string> log{"2026-01-01T00:00:01.1Z a", "2026-01-01T00:00:01.3Z b",
                                     "2026-01-01T00:00:01.2Z c", "2026-01-01T00:00:01.3Z b",
                                     "2026-01-01T00:00:01.3Z d", "2026-01-01T00:00:02.0Z "};
  for (std::size_t cut = 1; cut <= log.size(); ++cut) {
    LogCursor cursor(3);
    std::string shown;
    EXPECT_THAT(cursor.begin_request(), ElementsAre(std::pair("tailLines", "3")));
    for (std::size_t i = 0; i < cut; ++i) shown += cursor.take(log[i]).value().text + ",";
    const std::string since = cursor.begin_request().at(0).second;
    for (const std::string& raw : log) {
      if (raw.substr(0, 19) < since.substr(0, 19)) continue;
      if (const auto line = cursor.take(raw)) shown += line->text + ",";
    }
    EXPECT_EQ(shown, "a,b,c,b,d,,") << cut;
  }
}

TEST(LogCursor, SkipsWhatTheTailLeftOutButNothingOfARotatedLog) {
  LogCursor cursor(1);
  EXPECT_TRUE(cursor.take("2026-01-01T00:00:01.5Z tail"));
  cursor.begin_request();
  EXPECT_FALSE(cursor.take("2026-01-01T00:00:01.4Z left out"));
  EXPECT_FALSE(cursor.take("2026-01-01T00:00:01.5Z tail"));
  cursor.begin_request();
  EXPECT_TRUE(cursor.take("2026-01-01T00:00:01.6Z first of a new file"));
}

TEST(LogFormat, LabelsEveryPieceAndLetsNothingSteerTheTerminal) {
  const PodView pod{.node_rank = 1};
  const LogFormat ranks({.processes_per_node = 2}, {}, {});
  EXPECT_EQ(ranks.format(pod, {{}, "[rank 3] 10%\r20%\x1B[2J\x1B]0;x\x07"}),
            "[rank 3] 10%\n[rank 3] 20%]0;x\n");
  EXPECT_EQ(ranks.format(pod, {{}, "[rank x] agent"}), "[node 1] [rank x] agent\n");
  const LogFormat chosen({.processes_per_node = 2}, {.ranks = {2}}, {.has_colour = true});
  EXPECT_TRUE(chosen.wants(pod) && !chosen.wants({}));
  EXPECT_EQ(chosen.format(pod, {{}, "[rank 3] x"}) + chosen.format(pod, {{}, "agent"}), "");
  EXPECT_EQ(chosen.format(pod, {{}, "[rank 2] "}), "\x1B[33m[rank 2]\x1B[0m \n");
  EXPECT_EQ(LogFormat({.launch = job::Launch::direct}, {}, {}).format(pod, {{}, "x"}),
            "[rank 1] x\n");
  EXPECT_EQ(LogFormat({.launch = job::Launch::node}, {}, {}).format(pod, {{}, "x"}),
            "[node 1] x\n");
}

TEST(LogMerge, OrdersLogsLongerThanItsBuffersAndCanBeAbandoned) {
  const auto read = [](std::size_t pod, const LineSink& sink, const std::stop_token&) {
    for (std::size_t i = 0; i < 2000; ++i)
      sink({WallTime(std::chrono::seconds(i * 3 + pod)), std::string(500, 'x')});
  };
  int count = 0;
  merge_by_time(3, read, [&](std::size_t, const LogLine& line) {
    EXPECT_EQ(line.time, WallTime(std::chrono::seconds(count++)));
  });
  EXPECT_EQ(count, 6000);
  EXPECT_THROW(
      merge_by_time(3, read, [](std::size_t, const LogLine&) { throw Error("disk full"); }), Error);
}

TEST(Charts, ScaleToTheDataAndMarkWhatIsNotFinite) {
  EXPECT_EQ(sparkline({7, 4, NAN, 0}, 10), "█▅!▁");
  EXPECT_EQ(sparkline({9, 7, 1, 1}, 2), "█▁");
  EXPECT_EQ(sparkline({3, 3}, 10) + sparkline({}, 10), "▁▁");
  EXPECT_EQ(progress_bar(0.99, 4), "███░");
}

Snapshot training_at(int step, const char* loss) {
  Snapshot now{
      .object = {{"status", Json::Map()}},
      .job = {.name = "llama", .ns = "ml", .spec = {.nodes = 20, .processes_per_node = 8}}};
  now.job.status = {
      .phase = job::Phase::running,
      .failures = {{.rank = 9,
                    .reason = "OOMKilled",
                    .exit_code = 137,
                    .log_tail = "\x1B[31mout of\nmemory"}},
      .progress = job::Progress{step, 100, {{"train/loss", loss}, {"lr", "\x1B[2J0.1"}}, 75}};
  for (int rank = 0; rank < 20; ++rank)
    now.pods.push_back({.name = strformat("p{}", rank), .node_rank = rank, .state = "Running"});
  now.pods.back().state = "ImagePullBackOff";
  return now;
}

TEST(StatusView, ShowsProgressTheWorstNodesAndFailures) {
  StatusView view({});
  const job::Timestamp time(std::chrono::minutes(5));
  view.draw(training_at(10, "4"), {}, time);
  view.draw(training_at(40, "9"), {}, time);  // A restart goes back before this one.
  view.draw(training_at(30, "2"), {}, time);
  const std::string text = view.draw(training_at(50, "0.5"), {}, time);
  EXPECT_THAT(text,
              AllOf(HasSubstr("░ 50%  step 50 of 100, 1m15s left"), HasSubstr("train/loss █▄▁ 0.5"),
                    HasSubstr("lr=0.1"), HasSubstr("19    152-159  p19"), HasSubstr("and 4 more"),
                    HasSubstr("OOMKilled  137"), HasSubstr("  | out of\n  | memory\n"),
                    Not(HasSubstr("\x1B"))));
}

TEST(Rewrite, ChangesOnlyWhatTheKubeletExpandsAndWholeHostNames) {
  EXPECT_EQ(replace_references("$(RANK) $$(RANK) $RANK $((RANK)) $(RANKS)", {{"RANK", "1"}}),
            "1 $$(RANK) $RANK $((RANK)) $(RANKS)");
  EXPECT_EQ(replace_host("a-0.ns.svc:1 a-0.b a-0.bin xa-0 /a-0 a-01", "a-0", {"b"}, "M"),
            "M:1 M a-0.bin xa-0 /a-0 a-01");
}

TEST(ExpandReferences, FollowsTheKubelet) {
  EXPECT_EQ(expand_references("$(A) $$(A) $$$(A) $(B) $A $(A $", {{"A", "1"}}),
            "1 $(A) $1 $(B) $A $(A $");
  EXPECT_THROW(expand_references("$(A)$(A)", {{"A", std::string(100'000, 'x')}}), ConfigError);
}

}  // namespace
}  // namespace rankwise::cli
