#pragma once

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/mark.h>

#include <string>
#include <string_view>
#include <vector>

namespace rankwise::kube::yaml {

/// Passes events on, but throws YAML::ParserException for the slips that yaml-cpp lets through and
/// kubectl does not.
class StrictHandler final : public YAML::EventHandler {
 public:
  StrictHandler(std::string_view text, YAML::EventHandler& next) : text_(text), next_(next) {}

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override;
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override;
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override;
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override;
  void OnSequenceEnd() override;
  void OnMapEnd() override;

 private:
  enum class Within { block, flow_list, flow_map };

  void advance_to(std::size_t position);
  Within within() const { return open_.empty() ? Within::block : open_.back(); }
  char at(const YAML::Mark& mark) const;

  std::string_view text_;
  YAML::EventHandler& next_;
  std::vector<Within> open_;
  /// How far the text has been looked at.
  YAML::Mark reached_;
  int last_scalar_ = -1;
};

}  // namespace rankwise::kube::yaml
