#include "job/shell.h"

#include <algorithm>
#include <utility>

namespace rankwise::job {
namespace {

class Splitter {
 public:
  explicit Splitter(std::string_view script) : rest_(script), size_(script.size()) {}

  std::vector<std::vector<ShellWord>> split() && {
    while (!rest_.empty()) {
      if (word_.empty()) begin_ = position();
      read_next();
      if (!word_.empty()) end_ = position();
    }
    end_command();
    return std::move(commands_);
  }

 private:
  std::size_t position() const { return size_ - rest_.size(); }

  void read_next() {
    const char next = take();
    if (next == '\\') {
      if (const char escaped = take(); escaped != '\n') word_ += escaped;
    } else if (next == '\'' || next == '"' || next == '`') {
      read_quoted(next);
    } else if (next == '$' && rest_.starts_with('(')) {
      read_substitution();
    } else if (next == '#' && word_.empty()) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (next == ' ' || next == '\t') {
      end_word();
    } else if (is_separator(next)) {
      end_command();
    } else {
      word_ += next;
    }
  }

  bool is_separator(char next) const {
    const bool redirects = next == '&' && (word_.ends_with('>') || rest_.starts_with('>'));
    return !redirects && std::string_view(";&|()\n").find(next) != std::string_view::npos;
  }

  void read_quoted(char quote) {
    while (!rest_.empty()) {
      const char next = take();
      if (next == quote) return;
      word_ += next == '\\' && quote != '\'' ? take() : next;
    }
  }

  void read_substitution() {
    word_ += '$';
    int depth = 0;
    do {
      word_ += take();
      depth += static_cast<int>(word_.back() == '(') - static_cast<int>(word_.back() == ')');
    } while (depth > 0 && !rest_.empty());
  }

  char take() {
    if (rest_.empty()) return '\n';
    const char next = rest_.front();
    rest_.remove_prefix(1);
    return next;
  }

  void end_word() {
    if (!word_.empty()) words_.push_back({std::exchange(word_, {}), begin_, end_});
  }

  void end_command() {
    end_word();
    if (!words_.empty()) commands_.push_back(std::exchange(words_, {}));
  }

  std::string_view rest_;
  std::string word_;
  std::size_t size_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::vector<ShellWord> words_;
  std::vector<std::vector<ShellWord>> commands_;
};

}  // namespace

std::vector<std::vector<ShellWord>> split_script(std::string_view script) {
  return Splitter(script).split();
}

}  // namespace rankwise::job
