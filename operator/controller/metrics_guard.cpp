#include "controller/metrics_guard.h"

#include "base/strformat.h"
#include "job/json.h"

namespace rankwise::controller {
namespace {

constexpr kube::Resource kTokenReviews{"authentication.k8s.io/v1", "tokenreviews"};
constexpr kube::Resource kAccessReviews{"authorization.k8s.io/v1", "subjectaccessreviews"};

}  // namespace

std::optional<HttpResponse> MetricsGuard::refusal(const std::string& token) {
  if (token.empty()) return HttpResponse{401, "/metrics needs a bearer token\n"};
  try {
    if (Clock::now() >= resting_until_) return review(token);
  } catch (const Error& error) {
    trouble_ = error.what();
    resting_until_ = Clock::now() + std::chrono::seconds(5);
  }
  return HttpResponse{503, strformat("cannot check the token: {}\n", trouble_)};
}

std::optional<HttpResponse> MetricsGuard::review(const std::string& token) const {
  const Json who = client_.create({kTokenReviews}, {{"spec", {{"token", token}}}});
  if (!job::is_true(member(who, "status", "authenticated"))) {
    return HttpResponse{401, "the token is not valid\n"};
  }
  const Json& user = member(who, "status", "user");
  Json question{{"user", text_at(user, "username")},
                {"nonResourceAttributes", {{"verb", "get"}, {"path", "/metrics"}}}};
  for (const char* key : {"uid", "groups", "extra"}) job::put(question, {key}, member(user, key));
  const Json answer = client_.create({kAccessReviews}, {{"spec", question}});
  if (job::is_true(member(answer, "status", "allowed"))) return std::nullopt;
  return HttpResponse{403, strformat("{} may not get /metrics\n", text_at(user, "username"))};
}

}  // namespace rankwise::controller
