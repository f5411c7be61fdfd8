#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/environment.h"
#include "base/errors.h"
#include "base/strformat.h"
#include "base/text.h"
#include "kube/yaml/document.h"

namespace rankwise::cli {
namespace {

void print_message(Colour colour, std::string_view label, std::string_view text) {
  const std::string line = Screen::of(STDERR_FILENO).paint(colour, label) + harmless(text) + '\n';
  std::fputs(line.c_str(), stderr);
}

}  // namespace

Screen Screen::of(int fd) {
  Screen screen{.is_terminal = ::isatty(fd) == 1 && get_variable("TERM") != "dumb"};
  screen.has_colour = screen.is_terminal && get_variable("NO_COLOR").value_or("").empty();
  if (winsize size{};
      screen.is_terminal && ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    screen.columns = size.ws_col;
    screen.rows = size.ws_row;
  }
  return screen;
}

std::string Screen::paint(Colour colour, std::string_view text) const {
  if (!has_colour || colour == Colour::plain || text.empty()) return std::string(text);
  return strformat("\x1B[{}m{}\x1B[0m", static_cast<int>(colour), text);
}

std::string harmless(std::string_view text) { return harmless_tail(text, std::string::npos); }

std::string harmless_line(std::string_view text) {
  std::string line = harmless(text);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) text.append(&word == words.data() ? "" : separator) += word;
  return text;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  if (errno != EPIPE) throw_errno("cannot write to standard output");
  // SIGPIPE is ignored for the sake of sockets, but `| head` must end the command as usual.
  std::signal(SIGPIPE, SIG_DFL);
  std::raise(SIGPIPE);
}

void print_note(std::string_view text) { print_message(Colour::plain, "", text); }
void print_warning(std::string_view text) { print_message(Colour::yellow, "warning: ", text); }
void print_error(std::string_view text) { print_message(Colour::red, "error: ", text); }

void ObjectPrinter::add(const Json& object) {
  const bool is_first = !std::exchange(has_begun_, true);
  if (format_ == "name") return print(qualified_name(object) + '\n');
  if (format_ != "json") return print((is_first ? "" : "---\n") + kube::yaml::to_yaml(object));
  const std::string json = kube::yaml::to_escaped_json(object, 4);
  if (is_single_) return print(json + '\n');
  const std::string indent(8, ' ');
  print((is_first ? "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n" : ",\n") + indent +
        join(split(json, '\n'), '\n' + indent));
}

void ObjectPrinter::finish() const {
  if (format_ == "json" && !is_single_) print("\n    ],\n    \"kind\": \"List\"\n}\n");
}

void print_objects(const std::vector<Json>& objects, std::string_view format) {
  ObjectPrinter printer(format, objects.size() == 1);
  for (const Json& object : objects) printer.add(object);
  if (!objects.empty()) printer.finish();
}

std::string qualified_name(const Json& object) {
  std::string kind = text_at(object, "kind");
  for (char& c : kind) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::vector<std::string> version = split(text_at(object, "apiVersion"), '/');
  const std::string name = text_at(object, "metadata", "name");
  return harmless_line(
      strformat("{}{}/{}", kind, version.size() > 1 ? "." + version[0] : "",
                name.empty() ? text_at(object, "metadata", "generateName") : name));
}

}  // namespace rankwise::cli
