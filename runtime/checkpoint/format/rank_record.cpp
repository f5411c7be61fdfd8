#include "checkpoint/format/rank_record.h"

#include <algorithm>
#include <array>

#include "base/strformat.h"
#include "checkpoint/format/tagged_json.h"

namespace rankwise::checkpoint {
namespace {

// In the order of the enums.
constexpr std::array<std::string_view, 5> kSharings{"own", "buffer", "replicated", "shard",
                                                    "replicated_shard"};
constexpr std::array<std::string_view, 3> kAgreements{"all_ranks", "replicas", "none"};

template <class Enum>
Enum parse_enum(const auto& names, const Config& json) {
  const auto* found = std::ranges::find(names, json.as<std::string>());
  if (found == names.end()) throw ConfigError(strformat("unknown value {:.40}", json.dump()));
  return static_cast<Enum>(found - names.begin());
}

Config to_config(const TensorRecord& record) {
  const TensorInfo& info = record.info;
  Config json{{"name", info.name},
              {"dtype", info.dtype},
              {"shape", info.shape},
              {"sharing", kSharings.at(static_cast<std::size_t>(info.sharing))},
              {"holder", record.holder}};
  if (info.is_sharded()) json.set("offset", info.box.offset).set("local_shape", info.box.shape);
  if (!record.digest.empty()) json.set("digest", record.digest);
  return json;
}

TensorRecord tensor_from(const Config& json) {
  TensorInfo info{.name = json.get<std::string>("name"),
                  .dtype = json.get<std::string>("dtype"),
                  .shape = json.get<Shape>("shape"),
                  .sharing = parse_enum<Sharing>(kSharings, json["sharing"])};
  info.box = info.is_sharded() ? Box{json.get<Shape>("offset"), json.get<Shape>("local_shape")}
                               : Box::whole(info.shape);
  if (info.box.offset.size() != info.shape.size() || info.box.shape.size() != info.shape.size()) {
    throw ConfigError(strformat("the shard of {:.80} has other axes than the whole", info.name));
  }
  return {std::move(info), json.get<int>("holder"), json.get("digest", "")};
}

}  // namespace

std::string encode(RankRecord record) {
  Config::Map tracked;
  for (auto& [name, object] : record.tracked) {
    Config::List tensors;
    for (const TensorRecord& tensor : object.tensors) tensors.push_back(to_config(tensor));
    tracked[name]
        .set("state", std::move(object.state))
        .set("tensors", std::move(tensors))
        .set("agreement", kAgreements.at(static_cast<std::size_t>(object.agreement)));
  }
  Config json{{"format", kFormat}};
  json.set("generators", std::move(record.generators)).set("tracked", std::move(tracked));
  json.set("loaders", std::move(record.loaders));
  std::string text = json.dump();
  if (text.size() <= kMaxJsonBytes) return text;
  throw ConfigError(
      strformat("the tracked state is {} bytes of JSON, and the limit is 256 MiB; keep long lists "
                "of numbers in arrays or tensors, which have no limit",
                text.size()));
}

RankRecord decode_rank_record(std::string_view text) {
  const Config json = Config::parse(text);
  RankRecord record{.generators = json["generators"], .loaders = json.get("loaders", Config())};
  for (const auto& [name, saved] : json["tracked"].map()) {
    ObjectRecord& object = record.tracked[name];
    if (!json.contains("format")) {
      object.state = to_tagged_json(saved);
      continue;
    }
    object.state = saved.get<std::string>("state");
    object.agreement = parse_enum<Agreement>(kAgreements, saved["agreement"]);
    for (const Config& tensor : saved["tensors"].list())
      object.tensors.push_back(tensor_from(tensor));
  }
  return record;
}

}  // namespace rankwise::checkpoint
