// YAML and kubeconfig files. tests/cluster/cli compares the YAML reader with kubectl itself.
#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "base/timestamp.h"
#include "kube/cluster_config.h"
#include "kube/credentials.h"
#include "kube/proxy.h"
#include "kube/resource.h"
#include "kube/yaml/document.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise::kube {
namespace {

using test::error_of;
using testing::HasSubstr;

Json read_one(std::string_view text) { return yaml::read_documents(text, "f").at(0).value(); }
std::string refusal_of(std::string_view text) {
  return error_of([&] { yaml::read_documents(text, "f"); });
}

TEST(Yaml, KnowsWhereEachFieldIs) {
  const auto documents = yaml::read_documents(
      "a: 1\r\n---\n# note\nb:\n  x.y/z: yes\n  list:\n  - p\n  - q: 2\n", "f");
  const yaml::Document& second = documents.at(1);
  EXPECT_EQ(second.line_of("b.x.y/z"), 5);
  EXPECT_EQ(second.spelling_of("b.x.y/z"), "yes");
  EXPECT_EQ(second.line_of("b.list[1].q"), 8);
  EXPECT_EQ(second.line_of("b.list[7].absent"), 6);
}

TEST(Yaml, NamesTheLineAndTheCause) {
  for (const auto& [text, expected] : std::initializer_list<std::pair<const char*, const char*>>{
           {"a: 1\nb: \"open\nc: 2\n", "f:2: a quote"},
           {"a: 1\n---\nb: c: d\n", "f:3: unexpected ':'"},
           {"a: 1\n--- b: 2\n", "f:2: only a comment"},
           {"a: 1\nb: caf\xE9\n", "f:2: the byte 0xE9"},
           {"a: \x1B[2J\n", "f:1: the control character"},
           {"a: {{ .Values.x }}\n", "f:1: a key must be text"},
           {"a: &x [*x]\n", "f:1: an alias is inside its own anchor"},
           {"a: 1\nb:2\n", "f:2: expected 'key: value'"},
           {"a:\u00A01\nb: 2\n", "no-break space"},
           {"```yaml\na: 1\n```\n", "f:1: remove the Markdown fence"},

           {"a: *x\n", "f:1: the referenced anchor"},
           {"a: .inf\n", "f:1: Kubernetes has no number"},
           {"  a: 1\nb: 2\n", "f:2: "},
           {"a:\n\tb: 1\n", "f:2: a tab"},
       }) {
    EXPECT_THAT(refusal_of(text), HasSubstr(expected)) << text;
  }
}

std::string as_utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(is_big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(is_big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(Yaml, ReadsUtf16AsItReadsUtf8) {
  for (const bool is_big_endian : {false, true}) {
    const auto saved = [&](std::u16string_view text) { return as_utf16(text, is_big_endian); };
    EXPECT_EQ(read_one(saved(u"\uFEFFa: é😀\r\n")), Json({{"a", "é😀"}}));
    EXPECT_EQ(read_one(saved(u"\uFEFF{\t\"a\": \"\\ud83d\\ude00\"}")), Json({{"a", "😀"}}));
    EXPECT_THAT(refusal_of(saved(u"\uFEFFa: 1\r\n---\r\nb: \"open\r\n")),
                HasSubstr("f:3: a quote"));
    EXPECT_THAT(refusal_of(saved(u"a: 1\n")), HasSubstr("save the file as UTF-8"));
    EXPECT_THAT(refusal_of(saved(u"\uFEFFa: \xD83D")), HasSubstr("cannot read this as UTF-16"));
    EXPECT_THAT(refusal_of(saved(u"\uFEFFa: 1") + "2"), HasSubstr("cannot read this as UTF-16"));
  }
  EXPECT_EQ(read_one("\uFEFFa: \"é\\_\\N\"\rb: 2"), Json({{"a", "é\u00A0\xC2\x85"}, {"b", 2}}));
}

TEST(Yaml, BoundsNestingAndAliases) {
  EXPECT_THAT(refusal_of(std::string(100'000, '[')), HasSubstr("nest deeper than 64"));
  std::string laughs = "a0: &a0 [x]\n";
  std::string tower = laughs;
  for (int i = 1; i < 70; ++i) {
    laughs += strformat("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", i, i - 1);
    tower += strformat("a{0}: &a{0} [*a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(refusal_of(laughs), HasSubstr("aliases expanded"));
  EXPECT_THAT(refusal_of(tower), HasSubstr("nest deeper than 64"));
  std::string wide = "a: &a " + std::string(100'000, 'x') + "\nb:\n";
  for (int i = 0; i < 400; ++i) wide += "- *a\n";
  EXPECT_THAT(refusal_of(wide), HasSubstr("32 MiB"));
}

Json random_value(std::mt19937& random, int depth) {
  const std::vector<std::string> pieces{
      "a", " ",    "\n", ":", "-",  "#",    "'",        "\"",  "\\", "yes", "1", "0x", ".",
      "e", "null", "<<", "é", "\t", "\x1B", "\xC2\x85", "---", "[",  "*",   "_", "="};
  const auto text = [&] {
    std::string joined;
    for (auto count = random() % 5; count > 0; --count) joined += pieces[random() % pieces.size()];
    return joined;
  };
  const auto kind = depth == 0 ? 0 : random() % (depth > 3 ? 4 : 6) + (depth > 3 ? 2 : 0);
  if (kind > 2) return text();
  if (kind == 2) return Json::List{nullptr, true, -7, 2.5}[random() % 4];
  Json::Map map;
  Json::List list;
  for (auto count = random() % 4; count > 0; --count)
    map[text()] = list.emplace_back(random_value(random, depth + 1));
  return kind == 0 ? Json(map) : Json(list);
}

TEST(Yaml, ReadsBackWhatItWritesAsYamlAndAsJson) {
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    const Json value = random_value(random, 0);
    ASSERT_EQ(read_one(yaml::to_yaml(value)).dump(), value.dump()) << yaml::to_yaml(value);
    ASSERT_EQ(read_one(value.dump()).dump(), value.dump());
  }
}

class Kubeconfig : public testing::Test {
 protected:
  std::string write(const std::string& name, std::string_view text) {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    std::ofstream(folder_ / name) << text;
    return folder_ / name;
  }
  std::string refusal(std::string_view cluster, std::string_view user) {
    const auto text = strformat(
        "current-context: x\ncontexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n"
        "clusters: [{{name: c, cluster: {{{}}}}}]\nusers: [{{name: u, user: {{{}}}}}]\n",
        cluster, user);
    return error_of<ConfigError>([&] { load_cluster_config({write("config", text)}, {}); });
  }

  test::TempDir folder_;
};

TEST_F(Kubeconfig, MergesFilesWithTheFirstWinningAndPathsBesideTheirOwn) {
  write("b/ca.pem", "the authority");
  const std::string first = write("a/config", R"(
contexts: [{name: work, context: {cluster: c, user: u, namespace: team}}]
users: [{name: u, user: {token: first}}]
)");
  const std::string second = write("b/config", R"(
current-context: work
contexts: [{name: work, context: {cluster: c}}, {name: play, context: {cluster: plain, user: u}}]
users: [{name: u, user: {token: second}}]
clusters:
- {name: c, cluster: {server: "api.test:6443/", certificate-authority: ca.pem}}
- {name: plain, cluster: {server: "http://api.test"}}
)");
  const Environment variables{{"KUBECONFIG", strformat("{}::{}:{}:{}", first, folder_ / "absent",
                                                       write("empty", ""), second)}};
  const ClusterConfig work = load_cluster_config({}, variables);
  EXPECT_EQ(work.endpoint.server, "https://api.test:6443");
  EXPECT_EQ(work.endpoint.certificate_authority, "the authority");
  EXPECT_EQ(work.token, "first");
  EXPECT_EQ(work.default_namespace, "team");
  EXPECT_EQ(load_cluster_config({.context = "play"}, variables).token, "");
  EXPECT_EQ(load_cluster_config({.kubeconfig = second}, variables).default_namespace, "default");
  EXPECT_THAT(context_names({}, variables), testing::ElementsAre("play", "work"));
  EXPECT_THAT(error_of([&] { load_cluster_config({.context = "wrok"}, variables); }),
              HasSubstr("no context 'wrok' (it has: play, work)"));

  std::filesystem::rename(folder_ / "b", folder_ / ".kube");
  EXPECT_EQ(load_cluster_config({}, {{"HOME", folder_.path()}}).endpoint.certificate_authority,
            "the authority");
  EXPECT_THAT(error_of([&] { load_cluster_config({}, {{"KUBECONFIG", second}}); }),
              HasSubstr("no file that exists"));
  EXPECT_THAT(error_of([&] { load_cluster_config({}, {}); }),
              HasSubstr("no cluster is configured"));
}

TEST_F(Kubeconfig, RefusesByFileLineAndField) {
  EXPECT_THAT(refusal("", ""), HasSubstr("config:3: clusters[0].cluster.server: is missing"));
  EXPECT_THAT(refusal("server: 'ftp://x'", ""), HasSubstr("must begin with https://"));
  EXPECT_THAT(refusal("server: x, certificate-authority-data: '!!'", ""),
              HasSubstr("is not base64"));
  EXPECT_THAT(refusal("server: x, certificate-authority: gone", ""),
              HasSubstr("gone: No such file"));
  EXPECT_THAT(refusal("server: x, insecure-skip-tls-verify: 'false'", ""),
              HasSubstr("must be true or false"));
  EXPECT_THAT(refusal("server: x", "token: 123"),
              HasSubstr("config:4: users[0].user.token: must be text"));
  EXPECT_THAT(refusal("server: x", "client-key-data: YQ=="), HasSubstr("must be given together"));
  EXPECT_THAT(refusal("server: x", "auth-provider: {name: oidc}"),
              HasSubstr("auth-provider: is not supported"));
  EXPECT_THAT(refusal("server: x", "exec: {command: x}"), HasSubstr("exec.apiVersion: must be"));
}

TEST_F(Kubeconfig, APodOnIpv6UsesTheServiceName) {
  write("ca.crt", "authority");
  write("namespace", "team\n");
  const Environment pod{{"KUBERNETES_SERVICE_HOST", "fd00::1"}, {"KUBERNETES_SERVICE_PORT", "443"}};
  EXPECT_EQ(in_cluster_config(folder_.path(), pod).endpoint.server,
            "https://kubernetes.default.svc:443");
}

TEST(Proxy, NoProxyTakesNamesPortsAndNetworks) {
  const Environment variables{
      {"https_proxy", "p:3128"},
      {"NO_PROXY", "corp.test, .sub.test,one.test:6443,10.0.0.0/9,fd00::/8"}};
  for (const char* host : {"corp.test", "a.CORP.test", "a.sub.test", "one.test:6443", "10.127.0.1",
                           "[fd12::1]:1", "127.0.0.2"}) {
    EXPECT_EQ(proxy_for(Url::parse(strformat("https://{}", host)), variables), "") << host;
  }
  for (const char* host : {"notcorp.test", "sub.test", "one.test", "10.128.0.1"}) {
    EXPECT_EQ(proxy_for(Url::parse(strformat("https://{}", host)), variables), "http://p:3128")
        << host;
  }
}

TEST(Credentials, APluginThatNeverExitsIsEndedWithItsOutputOpenOrClosed) {
  for (const char* script : {"exec sleep 30", "exec sleep 30 >&-"}) {
    const ClusterConfig config{
        .exec = ExecPlugin{.command = {"sh", "-c", script}, .environment = current_environment()}};
    EXPECT_THAT(error_of([&] { fetch_credentials(config, std::chrono::milliseconds(300)); }),
                HasSubstr("in time"))
        << script;
  }
}

TEST(Wire, NamesStayInTheirSegmentAndTimesKeepSixDigits) {
  EXPECT_EQ(url_path({kLeases, "a", "b"}, {{"x", ""}, {"y", "k=v,w"}}),
            "/apis/coordination.k8s.io/v1/namespaces/a/leases/b?y=k%3Dv%2Cw");
  EXPECT_THAT(error_of([] { url_path({kPods, "a", "../secrets"}); }),
              HasSubstr("cannot be the name"));
  EXPECT_EQ(format_micro_time(parse_time("2026-03-01T01:00:00.5+02:00").value()),
            "2026-02-28T23:00:00.500000Z");
  EXPECT_FALSE(parse_time("2026-03-01"));
}

}  // namespace
}  // namespace rankwise::kube
