#pragma once

#include <set>
#include <string>

#include "job/policy/losses.h"
#include "job/policy/pass.h"

/// The policies, by the file that holds them.
namespace rankwise::job {

inline constexpr const char* kDeadlineExceeded = "DeadlineExceeded";
/// From when all pods run. After it, their agents are taken to be out of the operator's reach.
inline constexpr std::chrono::seconds kUntilRosterIsTaken{15};

// reports.cpp: counts, failures and progress come from the agents.
void absorb_reports(Pass& pass);
std::string describe_stall(const Progress& progress);
/// The first loss whose value is not finite, as "NAME is VALUE"; empty if there is none.
std::string broken_loss(const Progress& progress);

// failures.cpp: the record of who failed.
/// True if its attempt had no failure yet.
bool record_failure(Status& status, const Failure& failure);
/// Such as "rank 2 (pod a-0-1 on node-3) exited with code 1: ValueError: bad batch".
std::string describe(const Failure& failure);

// verdict.cpp: whether a set completed, failed or was disrupted.
void judge_set(Pass& pass);

// members.cpp: replacing single pods.
/// Takes note of pods that have appeared or gone, and of what the coordinator says of the roster.
void follow_roster(Pass& pass);
/// False if what has happened needs a new set.
bool replace_lost_members(Pass& pass);
/// Notes it in the status, which then says that the job waits.
void record_loss(Pass& pass, int node_rank, const Loss& loss, const std::string& cause);
/// Its pod runs, is not on its way out, and answers.
bool is_sound(const Pass& pass, MemberId member);
void choose_coordinator(Pass& pass);
void bound_the_wait(Pass& pass);
void begin_term_if_changed(Pass& pass);

// seats.cpp: who holds which node rank.
/// Neither its machine nor its place in a queue is being given up.
bool is_wanted(const Pass& pass, MemberId member);
/// The spares that could hold any node rank at once.
std::vector<MemberId> ready_spares(const Pass& pass);
bool is_ready(const Pass& pass, MemberId spare);
/// The best spare for that node rank: its successor, or one that has started.
std::optional<MemberId> choose_spare(const Pass& pass, int node_rank);
/// Gives the node rank to that spare, or else to a new pod.
void fill_seat(Pass& pass, int node_rank, std::optional<MemberId> spare);
/// Makes the holder a spare. The node rank must be given away in the same pass.
void vacate_seat(Pass& pass, int node_rank);

// resizing.cpp: the size of an elastic job.
/// The largest that the pods at hand allow, up to `most`, without the holders of `open`.
std::optional<int> feasible_size(const Pass& pass, const std::set<int>& open, int most);
/// The holders of `open` have been retired or made spares.
void resize(Pass& pass, const std::set<int>& open, int size);
/// After a loss: to what is left, or to the least size, with replacements.
void shrink_to_fit(Pass& pass, const std::set<int>& lost);
/// Goes on without the pods that have not started, where that leaves an allowed size.
void start_without_stragglers(Pass& pass);

// changes.cpp: growth, scaling and leaving on notice, all at a step's end.
void change_members(Pass& pass);

// spares.cpp: the pods that wait.
void keep_spares(Pass& pass);

// increments.cpp: how an elastic job grows under Kueue.
/// How many pods the job's groups have room for beside the members.
int queued_pods_without_a_rank(const SetRecord& set);
void close_increments(Pass& pass);
/// Finds a group for each pod that is yet to be created, and asks for the next size.
void fill_increments(Pass& pass);

// notices.cpp
void follow_notices(Pass& pass);
/// Its machine's notice has run out.
bool must_leave(Pass& pass, const PodView* pod);

// health.cpp
void follow_health_checks(Pass& pass);
/// Pods have failed the check and none has passed yet, so another machine is not worth a try.
bool awaits_first_pass(const Pass& pass);

// questions.cpp
Questions plan_questions(Pass& pass);

// budget.cpp: what a failure or a disruption costs.
/// Counts it. Returns the cause, for the status, unless the job has failed of it.
std::optional<std::string> pay_for(Pass& pass, const Loss& loss);
/// Pays for it, and makes way for a new set.
void lose_set(Pass& pass, const Loss& loss);
void restart_in_new_set(Pass& pass, const std::string& cause);
/// For a set that its agents ended with Outcome::recreate or Outcome::failed.
void follow_agents(Pass& pass, const protocol::Report& report);
void enforce_lowered_limit(Pass& pass);

// sets.cpp: the steps from one set to the next.
/// A setback delays the next set; a request by the user does not.
enum class Ending { setback, request };
/// It ran for long, or got further than any before it, as a crash at one step never does.
bool was_healthy(const Pass& pass);
/// None after the first setback, then 1 s, 2 s, 4 s, ...
std::optional<Timestamp> time_to_retry(const Pass& pass, int setbacks);
void end_set(Pass& pass, Ending ending);
void finish(Pass& pass, Phase phase, std::string reason, std::string message);
void retire_set(Pass& pass);
void start_set(Pass& pass);
void track_creation(Pass& pass);
/// True once nothing of the job runs, or is worth waiting for.
bool pods_have_stopped(Pass& pass);

// spec_changes.cpp: suspend, resume and resize.
void follow_spec(Pass& pass);

// code.cpp: pushes.
void follow_code(Pass& pass);
/// Pushed, and not yet run for long.
bool code_is_new(const Status& status);

// deadlines.cpp
void start_clock(Pass& pass);
void enforce_deadline(Pass& pass);
/// Of a job that has passed a deadline, once its pods have stopped.
void record_last_output(Pass& pass);
bool has_outlived_ttl(Pass& pass);

// waiting.cpp: whether the set runs, and if not, why.
void describe_set(Pass& pass);

// conditions.cpp
void update_conditions(Pass& pass);

// pacing.cpp: holds back a status that is not worth a write yet.
void pace_status(Pass& pass);

// actions.cpp: what makes the cluster match the status.
Actions plan_actions(Pass& pass);

}  // namespace rankwise::job
