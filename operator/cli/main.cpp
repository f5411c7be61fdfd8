#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>

#include "base/strformat.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/manifest/suggest.h"
#include "cli/terminal.h"
#include "kube/exit.h"
#include "kube/transport.h"
#include "rankwise/version.h"

namespace rankwise::cli {
namespace {

using Words = std::vector<std::string>;

CLI::Option* one_of(CLI::Option* option, const Words& choices) {
  return option->type_name(join(choices, "|"))->check(CLI::IsMember(choices).description(""));
}

/// Declares the verbs and their flags, and runs the one that is given.
class CommandLine {
 public:
  CommandLine() {
    app_.fallthrough()->require_subcommand(0, 1);
    app_.set_version_flag("--version",
                          strformat("kubectl-rankwise {} ({})", version(), kube::transport_name()));
    app_.add_option("-n,--namespace", common_.ns, "The namespace, if not the context's")
        ->type_name("NAMESPACE");
    app_.add_option("--context", common_.cluster.context, "The kubeconfig context")
        ->type_name("CONTEXT");
    app_.add_option("--kubeconfig", common_.cluster.kubeconfig, "The kubeconfig file")
        ->type_name("FILE");
    app_.add_option("--as", common_.as_user, "The user to act as")->type_name("USER");
    add_submit();
    add_push();
    add_logs();
    add_inside();
    add_status();
    add_controls();
    add_manifest_verbs();
  }

  int run(Words words) {
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end()) inside_.command = submit_.command = Words(dashes + 1, words.end());
    words.erase(dashes, words.end());
    for (std::string& word : words) {
      if (word.size() > 3 && word[0] == '-' && word[1] != '-' && word[2] == '=')
        word.erase(2, 1);  // -o=json
    }
    const std::string first = words.empty() ? "help" : words.front();
    if (first == "help") words = words.size() > 1 ? Words{words[1], "--help"} : Words{"--help"};
    if (first != "help" && !first.starts_with('-') && !actions_.contains(first)) refuse_verb(first);
    try {
      app_.parse(Words(words.rbegin(), words.rend()));
    } catch (const CLI::Success& success) {
      return app_.exit(success);
    } catch (const CLI::ParseError& error) {
      throw ConfigError(strformat("{} (see --help)", error.what()));
    }
    if (app_.get_subcommands().empty()) refuse_verb("");
    const std::string verb = app_.get_subcommands().front()->get_name();
    if (verb != "submit" && verb != "exec" && !submit_.command.empty())
      throw ConfigError("only submit and exec take a command after --");
    return actions_.at(verb)();
  }

  Grammar grammar() const {
    Grammar grammar{{{"", verb_of(app_)}}};
    for (const auto& action : actions_)
      grammar.verbs[action.first] = verb_of(*app_.get_subcommand(action.first));
    return grammar;
  }

 private:
  static Grammar::Verb verb_of(const CLI::App& app) {
    Grammar::Verb verb{app.get_description()};
    for (const CLI::Option* option : app.get_options()) {
      verb.takes_job = verb.takes_job || option->get_name() == "JOB";
      if (option->get_lnames().empty()) continue;
      Grammar::Flag& flag =
          verb.flags.emplace_back(Grammar::Flag{{},
                                                option->get_items_expected_min() > 0,
                                                split(option->get_type_name() + ":", ':').front(),
                                                option->get_description()});
      for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
      flag.names.push_back("--" + option->get_lnames().front());
    }
    return verb;
  }

  [[noreturn]] void refuse_verb(const std::string& word) const {
    Words verbs;
    for (const auto& action : actions_) verbs.push_back(action.first);
    const std::string near = closest(word, verbs);
    throw ConfigError(strformat(
        "unknown command '{}'; {}", word,
        near.empty() ? "the commands are " + join(verbs, ", ") : "did you mean '" + near + "'?"));
  }

  CLI::App& add_verb(const std::string& name, const char* description,
                     std::function<int()> action) {
    actions_[name] = std::move(action);
    return *app_.add_subcommand(name, description);
  }

  void add_output(CLI::App& verb) {
    one_of(verb.add_option("-o,--output", common_.output, "Print objects in this format"),
           {"json", "yaml", "name"});
  }

  void add_files(CLI::App& verb) {
    verb.add_option("-f,--filename", common_.files,
                    "A manifest, a folder of them, or - for standard input")
        ->type_name("FILE")
        ->required()
        ->allow_extra_args(false);
    verb.add_flag("-R,--recursive", common_.recursive, "Also read the folders within a folder");
  }

  static void add_size(CLI::App& verb, Size& size) {
    verb.add_option("--nodes", size.nodes, "Pods");
    verb.add_option("--gpus", size.gpus_per_node, "GPUs in each pod");
    verb.add_option("--processes-per-node", size.processes_per_node,
                    "Ranks in each pod, if not one for each GPU");
  }

  void add_submit() {
    CLI::App& verb = add_verb("submit", "Create a job that runs the command after --",
                              [this] { return submit(common_, submit_); });
    verb.footer(
        "Example: kubectl rankwise submit llama --image my/image --nodes 4 --gpus 8 -- python "
        "train.py");
    verb.add_option("NAME", submit_.name, "The job's name")->required();
    verb.add_option("--image", submit_.image, "The container image")->required();
    add_size(verb, submit_.size);
    verb.add_option("--script", submit_.scripts,
                    "A local file to ship to the pods; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    verb.add_option("--workdir", submit_.workdir,
                    "A project folder to ship, and to run the command in")
        ->type_name("DIR")
        ->excludes("--script");
    verb.add_option("--setup", submit_.setup, "A command that each pod runs once, before its ranks")
        ->type_name("COMMAND");
    verb.add_option("--preload", submit_.preload, "Python modules to keep imported, such as torch")
        ->type_name("MODULES")
        ->delimiter(',')
        ->allow_extra_args(false);
    verb.add_option("--volume", submit_.volumes,
                    "A claim, or a /folder of each machine, to mount; may be repeated")
        ->type_name("CLAIM:PATH[:ro]")
        ->allow_extra_args(false);
    verb.add_option("--secret", submit_.secrets,
                    "A Secret, as variables or as files; may be repeated")
        ->type_name("NAME[:PATH]")
        ->allow_extra_args(false);
    verb.add_option("--label", submit_.labels, "A label of the job; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    verb.add_flag("--replace", submit_.replace, "Stop and delete a job of that name first");
    verb.add_option("--env", submit_.variables, "A variable; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    verb.add_option("--cpu", submit_.cpu, "The CPU request of each pod");
    verb.add_option("--memory", submit_.memory, "The memory limit of each pod");
    one_of(verb.add_option("--launch", submit_.launch, "How the command is started"),
           {"Auto", "Ranks", "Node", "Direct"});
    verb.add_option("--restart-limit", submit_.restart_limit, "Failures to tolerate");
    verb.add_option("--seed", submit_.seed, "The base seed");
    verb.add_option("--queue", submit_.queue, "The Kueue queue");
    one_of(verb.add_flag("--dry-run{client}", submit_.dry_run,
                         "Print the manifest; with =server, let the server check it"),
           {"none", "client", "server"});
    verb.add_flag("--follow", submit_.follow, "Show the logs, and exit with the job's outcome");
    add_output(verb);
  }

  void add_push() {
    CLI::App& verb = add_verb("push", "Send new code, and restart the ranks in the same pods",
                              [this] { return push(common_, push_); });
    verb.add_option("JOB", push_.job)->required();
    verb.add_option("--workdir", push_.workdir, "The project folder")->type_name("DIR")->required();
    verb.add_flag("--no-wait", push_.no_wait, "Do not wait for the new code's first step");
  }

  void add_inside() {
    CLI::App& looking =
        add_verb("stacks", "Print the Python stacks of live ranks, alike ones grouped",
                 [this] { return stacks(common_, inside_); });
    CLI::App& entering = add_verb("exec", "Run the command after -- in a rank's pod",
                                  [this] { return exec(common_, inside_); });
    for (CLI::App* verb : {&looking, &entering}) verb->add_option("JOB", inside_.job)->required();
    looking.add_option("--rank", inside_.ranks, "Only these ranks, such as 0 or 0,7")
        ->delimiter(',')
        ->allow_extra_args(false);
    entering.add_option("--rank", inside_.ranks, "The rank, if not 0")
        ->expected(1)
        ->allow_extra_args(false);
    CLI::App& reporting = add_verb("report", "Write one HTML page of what has happened in a job",
                                   [this] { return report(common_, inside_.job, page_); });
    reporting.add_option("JOB", inside_.job)->required();
    reporting.add_option("-o,--output", page_, "The page, if not JOB.html; - is standard output")
        ->type_name("FILE");
  }

  void add_logs() {
    CLI::App& verb = add_verb("logs", "Print the logs of all ranks, merged",
                              [this] { return logs(common_, logs_); });
    verb.add_option("JOB", logs_.job)->required();
    verb.add_flag("-f,--follow", logs_.follow,
                  "Keep printing, through restarts, until the job ends");
    verb.add_option("--rank", logs_.ranks, "Only these ranks, such as 0 or 0,7")
        ->delimiter(',')
        ->allow_extra_args(false);
    verb.add_option("--tail", logs_.tail, "Only this many old lines of each pod");
    verb.add_option("--attempt", logs_.attempt, "Only this attempt's lines")
        ->excludes("--follow", "--tail");
    verb.add_flag("--timestamps", logs_.timestamps, "Show when each line was written");
    verb.add_option("--max-log-requests", logs_.max_requests, "The most pods to read at once")
        ->capture_default_str();
  }

  void add_status() {
    CLI::App& verb = add_verb("status", "Show a job's progress, nodes and failures",
                              [this] { return status(common_, status_); });
    verb.add_option("JOB", status_.job)->required();
    verb.add_flag("-w,--watch", status_.watch, "Keep the view up to date until the job ends");
    verb.add_option("--metric", status_.metric, "The metric to chart, if not the loss");
    verb.add_flag("--all-nodes", status_.all_nodes, "List every node of a large job");
    add_output(verb);
  }

  void add_controls() {
    CLI::App& waiting = add_verb("wait", "Wait for a job; exit 0 if it completes and 1 if it fails",
                                 [this] { return wait(common_, wait_); });
    waiting.add_option("JOB", wait_.job);
    waiting
        .add_option("-l,--selector", wait_.selector, "Wait for all jobs with these labels instead")
        ->type_name("LABELS");
    waiting.add_option("--timeout", wait_.timeout, "Exit 3 after this long, such as 90s or 1h30m");
    add_output(waiting);
    for (CLI::App* verb : {&add_verb("suspend", "Stop jobs and free their pods",
                                     [this] { return set_suspended(common_, jobs_, true); }),
                           &add_verb("resume", "Start suspended jobs again",
                                     [this] { return set_suspended(common_, jobs_, false); })}) {
      verb->add_option("JOB", jobs_)->required();
      add_output(*verb);
    }
  }

  void add_manifest_verbs() {
    CLI::App& checking = add_verb("validate", "Check manifests as the server would, without one",
                                  [this] { return validate(common_, strict_); });
    CLI::App& rendering = add_verb("render", "Print the objects that the operator would create",
                                   [this] { return render(common_, render_); });
    CLI::App& running = add_verb("run", "Run a manifest as local processes",
                                 [this] { return run_locally(common_, local_size_); });
    CLI::App& converting =
        add_verb("convert", "Turn PyTorchJobs, TrainJobs and Indexed Jobs into TrainingJobs",
                 [this] { return convert(common_); });
    for (CLI::App* verb : {&checking, &rendering, &running, &converting}) add_files(*verb);
    for (CLI::App* verb : {&checking, &rendering, &converting}) add_output(*verb);
    checking.add_flag("--strict", strict_, "Fail on warnings too");
    rendering.add_option("--agent-image", render_.agent_image, "As the operator is set up")
        ->capture_default_str();
    rendering
        .add_option("--agent-pull-policy", render_.agent_pull_policy, "As the operator is set up")
        ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}))
        ->capture_default_str();
    rendering
        .add_option("--agent-pull-secret", render_.agent_pull_secrets, "As the operator is set up")
        ->allow_extra_args(false);
    add_size(running, local_size_);
  }

  CLI::App app_{"Submit, watch and check Rankwise training jobs.", "kubectl rankwise"};
  std::map<std::string, std::function<int()>> actions_;
  CommonOptions common_;
  SubmitOptions submit_;
  PushOptions push_;
  InsideOptions inside_;
  WaitOptions wait_;
  LogsOptions logs_;
  StatusOptions status_;
  job::RenderOptions render_{.agent_image = job::default_agent_image()};
  Size local_size_;
  Words jobs_;
  std::string page_;
  bool strict_ = false;
};

}  // namespace
}  // namespace rankwise::cli

static int run(int argc, char** argv) {
  namespace cli = rankwise::cli;
  std::signal(SIGPIPE, SIG_IGN);
  try {
    cli::CommandLine command_line;
    if (!std::string_view(argv[0]).ends_with("kubectl_complete-rankwise"))
      return command_line.run({argv + 1, argv + argc});
    cli::print(cli::complete(command_line.grammar(), {argv + 1, argv + argc}));
    return cli::kExitSuccess;
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return cli::kExitError;
  }
}

int main(int argc, char** argv) { rankwise::kube::exit_process(run(argc, argv)); }
