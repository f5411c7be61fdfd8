#include <gmock/gmock.h>

#include <cmath>

#include "agent/frameworks/torch.h"
#include "agent/messages.h"
#include "agent/output/transcript.h"
#include "agent/process/preload.h"
#include "base/text.h"
#include "protocol/agent_command.h"
#include "protocol/heartbeat_page.h"
#include "state/heartbeat.h"
#include "support/errors.h"

namespace rankwise::agent {
namespace {

using namespace protocol;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

// As the first release wrote it. Later operators must go on reading it.
constexpr std::string_view kStoredReport =
    R"({"attempt":4,"failures":[{"attempt":3,"exitCode":137,"logTail":"a\nb","nodeRank":1,)"
    R"("rank":9,"reason":"Signal","time":1700000000}],"lostNode":2,"outcome":"peerLost",)"
    R"("progress":{"dataWaitShare":0.25,"metrics":{"loss":0.5},"secondsLeft":60.0,)"
    R"("slowestRank":3,"step":10,"totalSteps":20},"rankwiseReport":1,"restarts":2,)"
    R"("secondsLost":1.5})";

Report sample_report() {
  return {.outcome = Outcome::peer_lost,
          .attempt = 4,
          .restarts = 2,
          .lost_node = 2,
          .seconds_lost = 1.5,
          .failures = {{3, 9, 1, FailureReason::signal, 137, "a\nb", 1700000000}},
          .progress = Progress{10, 20, {{"loss", 0.5}}, 60, 3, 0.25}};
}

std::string stored_report_with(std::string_view from, std::string_view to) {
  std::string text(kStoredReport);
  return text.replace(text.find(from), from.size(), to);
}

TEST(Report, KeepsItsStoredForm) {
  EXPECT_EQ(encode_report(sample_report(), kTerminationMessageBytes), kStoredReport);
  EXPECT_EQ(decode_report(kStoredReport), sample_report());
  EXPECT_EQ(decode_report(stored_report_with("{", R"({"later":[],)")), sample_report());
}

TEST(Report, KeepsItsCountsAndTheNewestTailInAnySpace) {
  Report report = sample_report();
  report.failures[0].log_tail = std::string(2000, '"') + "\u00e9nd";
  report.failures.resize(5, report.failures[0]);
  for (std::size_t bytes = 192; bytes <= kTerminationMessageBytes; bytes += 61) {
    const std::string text = encode_report(report, bytes);
    EXPECT_LE(text.size(), bytes);
    const Report read = decode_report(text).value();
    EXPECT_EQ(read.restarts, 2);
    if (bytes < 1000) continue;
    EXPECT_EQ(read.failures.front().log_tail, "");
    EXPECT_THAT(read.failures.back().log_tail, EndsWith("\u00e9nd"));
  }
}

TEST(Report, CarriesALossThatIsNotANumber) {
  Report report = sample_report();
  report.progress->metrics = {{"a", NAN}, {"b", -INFINITY}};
  const auto metrics = decode_report(encode_report(report, 4096))->progress->metrics;
  EXPECT_TRUE(std::isnan(metrics.at("a")));
  EXPECT_EQ(metrics.at("b"), -INFINITY);
}

TEST(Report, TrustsNothingThatAPodWrote) {
  for (const std::string& text :
       {std::string("Traceback"), std::string("[]"), std::string(kStoredReport.substr(0, 99)),
        stored_report_with(R"(Report":1)", R"(Report":2)"), stored_report_with("peerLost", "won"),
        stored_report_with(R"("restarts":2)", R"("restarts":-2)")}) {
    EXPECT_EQ(decode_report(text), std::nullopt) << text;
  }
  const std::string long_tail = std::string(9000, 'x') + R"(\u001b[2Jend)";
  EXPECT_EQ(decode_report(stored_report_with(R"(a\nb)", long_tail))->failures[0].log_tail,
            std::string(2045, 'x') + "end");
}

TEST(HarmlessTail, IsValidTextWithoutControls) {
  EXPECT_EQ(harmless_tail("\x1b[1;31mred\x1b[0m\a\tok\r\n", 99), "red\tok\n");
  EXPECT_EQ(harmless_tail("\r10%\r20%", 99), "10%\n20%");
  EXPECT_EQ(harmless_tail("a\xff\xc0\x80z\xc2\x9b", 99), "a\ufffd\ufffd\ufffdz");
  EXPECT_EQ(harmless_tail("\u20ac\u20ac", 5), "\u20ac");
}

TEST(Heartbeat, RefusesMetricsPastTheLimits) {
  const auto error = [](std::int64_t step, const std::map<std::string, double>& metrics) {
    return test::error_of<ConfigError>(
        [&] { heartbeat::send_progress(step, std::nullopt, metrics); });
  };
  std::map<std::string, double> many;
  while (many.size() <= kMaxMetrics) many["train/" + std::to_string(many.size())];
  EXPECT_THAT(error(0, many), HasSubstr("at most 16 metrics, got 17"));
  EXPECT_THAT(error(0, {{std::string(56, 'x'), 0}}), HasSubstr("1 to 55 printable bytes"));
  EXPECT_THAT(error(0, {{"a\nb", 0}}), HasSubstr("1 to 55 printable bytes"));
  EXPECT_THAT(error(-1, {}), HasSubstr("must not be negative"));
}

TEST(Heartbeat, KeepsItsLayoutForOlderAgents) {
  EXPECT_EQ(offsetof(HeartbeatPage, step), 48);
  EXPECT_EQ(offsetof(HeartbeatPage, metrics), 72);
  EXPECT_EQ(sizeof(HeartbeatPage::metrics), 1024);
}

TEST(AgentArguments, EndBeforeTheUsersCommand) {
  EXPECT_THAT(agent_arguments({.restart_limit = 3, .fatal_exit_codes = {2}, .preload = {"torch"}}),
              ElementsAre("agent", "--max-restarts=3", "--restarts=0", "--fatal-exit-codes=2",
                          "--preload=torch", "--grace-period=30", "--report-bytes=4096", "--"));
}

TEST(Messages, CarryTimesAsAges) {
  const Time sent(100s), received(7000s);
  const std::string text = encode(RankFailed{2, sent - 3s, true}, sent);
  EXPECT_EQ(text, R"({"attempt":2,"blamesPeer":true,"firstSign":3.0,"isConclusive":false,)"
                  R"("type":"rankFailed"})");
  EXPECT_EQ(std::get<RankFailed>(decode_to_coordinator(text, received)).first_sign, received - 3s);
  EXPECT_THAT(test::error_of([&] { decode_to_agent(text, received); }), HasSubstr("unknown"));
}

TEST(Transcript, FindsATracebackAcrossReadsAndForgetsAnOldOne) {
  const Time start(100s);
  Transcript transcript;
  transcript.append("warning: Connection closed by peer\nTraceback (most rec", start);
  transcript.append("ent call last):\nValueError\n", start + 1s);
  EXPECT_EQ(transcript.error_began(start + 2s), start + 1s);
  EXPECT_FALSE(transcript.blames_peer(start + 2s));
  EXPECT_EQ(transcript.error_began(start + 60s), std::nullopt);
  transcript.append("Traceback (most recent call last):\nDistNetworkError", start + 70s);
  EXPECT_TRUE(transcript.blames_peer(start + 70s));
  transcript.append(": The server socket has failed to listen", start + 70s);
  EXPECT_FALSE(transcript.blames_peer(start + 70s));
}

TEST(Transcript, KeepsWholeLastLinesOfAFlood) {
  Transcript transcript;
  for (int i = 0; i < 100000; ++i) transcript.append("line " + std::to_string(i) + "\n", Time());
  EXPECT_LE(transcript.recent().size(), 65536);
  EXPECT_THAT(transcript.log_tail(), testing::MatchesRegex("(line [0-9]+\n)+line 99999"));
}

TEST(InnerFailure, PrefersACrashOrAnOwnErrorToTorchrunsGuess) {
  const std::string guess = "  rank      : 4 (local_rank: 0)\n  exitcode  : 1 (pid: 9)\n";
  const std::string crash = "  rank      : 5 (local_rank: 1)\n  exitcode  : -9 (pid: 8)\n";
  const std::string raised = "[rank6]: Traceback (most recent call last):\n[rank6]: KeyError\n";
  const std::string followed =
      "[rank4]: Traceback (most recent call last):\n[rank4]: Connection closed by peer\n";
  EXPECT_EQ(inner_failure(followed + crash + guess)->rank, 5);
  EXPECT_EQ(inner_failure(raised + followed + guess)->rank, 6);
  EXPECT_FALSE(inner_failure(raised + followed + guess)->blames_peer);
  EXPECT_TRUE(inner_failure(followed + guess)->blames_peer);
  EXPECT_FALSE(inner_failure("no trace"));
}

TEST(PreloadCommand, KeepsTheInterpretersOptionsAndRefusesWhatItCannotImitate) {
  using Words = std::vector<std::string>;
  EXPECT_THAT(
      *preload_command({"/v/python3.12", "-uXdev", "-mpkg", "-c"}, {"a", "b"}),
      ElementsAre("/v/python3.12", "-u", "-X", "dev", "-c", testing::_, "a,b", "-m", "pkg", "-c"));
  for (const Words& command : {Words{"python"}, Words{"python", "-"}, Words{"python", "-m"},
                               Words{"python", "-i", "x.py"}, Words{"python-lint", "x.py"}}) {
    EXPECT_EQ(preload_command(command, {"a"}), std::nullopt);
  }
}

}  // namespace
}  // namespace rankwise::agent
