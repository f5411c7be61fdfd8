#include "kube/yaml/encoding.h"

#include <iconv.h>

#include "base/strformat.h"

namespace rankwise::kube::yaml {
namespace {

std::string from_utf16(std::string bytes, const Reading& reading) {
  std::string text(bytes.size() * 2, '\0');
  char* input = bytes.data();
  char* output = text.data();
  std::size_t input_left = bytes.size();
  std::size_t output_left = text.size();
  const iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (converter != reinterpret_cast<iconv_t>(-1)) {
    ::iconv(converter, &input, &input_left, &output, &output_left);
    ::iconv_close(converter);
  }
  if (input_left > 0) reading.fail(1, "cannot read this as UTF-16; save it as UTF-8");
  text.resize(text.size() - output_left);
  return text;
}

}  // namespace

std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

std::string decode_text(std::string_view bytes, const Reading& reading) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return decode_text(from_utf16(std::string(bytes), reading), reading);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  for (int line = 1; !bytes.empty();) {
    if (bytes.starts_with("\r\n")) bytes.remove_prefix(1);
    const auto first = static_cast<unsigned char>(bytes.front());
    const std::size_t length = utf8_length(bytes);
    if (first == '\n' || first == '\r') {
      text += '\n';
      ++line;
    } else if (length == 0 || first == 0) {
      reading.fail(line,
                   strformat("the byte 0x{:02X} is not UTF-8 text; save the file as UTF-8", first));
    } else if ((first < ' ' && first != '\t') || first == 0x7F) {
      reading.fail(line, strformat("the control character 0x{:02X} is not allowed", first));
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace rankwise::kube::yaml
