#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kube/json.h"

namespace rankwise::cli {

/// The values are ANSI codes.
enum class Colour { plain = 0, bold = 1, dim = 2, red = 31, green, yellow, blue, magenta, cyan };

/// What an output can show.
struct Screen {
  bool is_terminal = false;
  bool has_colour = false;
  int columns = 100;
  int rows = 0;

  /// Colour needs a terminal, and NO_COLOR unset.
  static Screen of(int fd);
  std::string paint(Colour colour, std::string_view text) const;
};

/// Text that a pod, a server or a file supplied, without anything that could steer a terminal.
std::string harmless(std::string_view text);
/// The same on one line.
std::string harmless_line(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& words, std::string_view separator);

/// Writes to standard output at once. Thread-safe. Throws Error if it cannot.
void print(std::string_view text);
/// These write one harmless message to standard error.
void print_note(std::string_view text);
void print_warning(std::string_view text);
void print_error(std::string_view text);

/// As kubectl does: YAML documents, JSON (a List unless there is one), or `kind.group/name`.
class ObjectPrinter {
 public:
  ObjectPrinter(std::string_view format, bool is_single) : format_(format), is_single_(is_single) {}
  void add(const Json& object);
  /// Call it after at least one object.
  void finish() const;

 private:
  std::string format_;
  bool is_single_;
  bool has_begun_ = false;
};
void print_objects(const std::vector<Json>& objects, std::string_view format);
std::string qualified_name(const Json& object);

}  // namespace rankwise::cli
