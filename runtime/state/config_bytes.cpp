#include "state/config_bytes.h"

#include "net/codec.h"

namespace rankwise {
namespace {

enum class Tag : std::uint8_t { null, boolean, negative, natural, real, string, list, map };

void check_depth(int depth) {
  if (depth > 64) throw ConfigError("a value for other ranks is nested more than 64 deep");
}

void write(Writer& writer, const Config& value, int depth) {
  check_depth(depth);
  if (value.is_null()) {
    writer.number(Tag::null);
  } else if (value.is_bool()) {
    writer.number(Tag::boolean).number(value.as<bool>());
  } else if (value.is_integer() && value.as<double>() < 0) {
    writer.number(Tag::negative).number(value.as<std::int64_t>());
  } else if (value.is_integer()) {
    writer.number(Tag::natural).number(value.as<std::uint64_t>());
  } else if (value.is_number()) {
    writer.number(Tag::real).number(value.as<double>());
  } else if (value.is_string()) {
    writer.number(Tag::string).text(value.as<std::string>());
  } else if (value.is_list()) {
    writer.number(Tag::list).number<std::uint64_t>(value.list().size());
    for (const Config& item : value.list()) write(writer, item, depth + 1);
  } else {
    writer.number(Tag::map).number<std::uint64_t>(value.map().size());
    for (const auto& [key, item] : value.map()) write(writer.text(key), item, depth + 1);
  }
}

Config read(Reader& reader, int depth);

Config::List read_list(Reader& reader, int depth) {
  Config::List list;
  for (auto left = reader.number<std::uint64_t>(); left > 0; --left) {
    list.push_back(read(reader, depth));
  }
  return list;
}

Config::Map read_map(Reader& reader, int depth) {
  Config::Map map;
  for (auto left = reader.number<std::uint64_t>(); left > 0; --left) {
    const std::string_view key = reader.text();
    map.emplace(key, read(reader, depth));
  }
  return map;
}

Config read(Reader& reader, int depth) {
  check_depth(depth);
  switch (reader.number<Tag>()) {
    case Tag::null: return {};
    case Tag::boolean: return reader.number<std::uint8_t>() != 0;
    case Tag::negative: return reader.number<std::int64_t>();
    case Tag::natural: return reader.number<std::uint64_t>();
    case Tag::real: return reader.number<double>();
    case Tag::string: return reader.text();
    case Tag::list: return read_list(reader, depth + 1);
    case Tag::map: return read_map(reader, depth + 1);
  }
  throw PeerError("another rank sent something that is not a Config");
}

}  // namespace

std::string to_bytes(const Config& value) {
  Writer writer;
  write(writer, value, 0);
  return writer.take();
}

Config config_from_bytes(std::string_view bytes) {
  Reader reader(bytes);
  return read(reader, 0);
}

}  // namespace rankwise
