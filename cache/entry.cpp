#include "cache/entry.hpp"

#include <charconv>

namespace rudajit::cache {
namespace {

std::string header(const Key& key, std::string_view body) {
  return std::string(format_line) + key.hex() + '\n' + digest(body) + '\n';
}

void append_text(std::string& body, const std::string& text) {
  body += std::to_string(text.size()) + ':';
  body += text;
  body += '\n';
}

std::optional<std::string_view> take_text(std::string_view& body) {
  const std::size_t colon = body.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::size_t size = 0;
  const auto [end, error] = std::from_chars(body.begin(), &body[colon], size);
  if (error != std::errc{} || end != &body[colon] || size >= body.size() - colon - 1) return std::nullopt;
  if (body[colon + 1 + size] != '\n') return std::nullopt;
  const std::string_view text = body.substr(colon + 1, size);
  body.remove_prefix(colon + size + 2);
  return text;
}

}  // namespace

std::string encode(const Key& key, const Entry& entry) {
  std::string body;
  for (const auto& [name, value] : entry) {
    append_text(body, name);
    append_text(body, value);
  }
  return header(key, body) + body;
}

std::optional<Entry> decode(const Key& key, std::string_view bytes) {
  const std::size_t header_size = header(key, {}).size();
  if (bytes.size() < header_size) return std::nullopt;
  std::string_view body = bytes.substr(header_size);
  if (!bytes.starts_with(header(key, body))) return std::nullopt;

  Entry entry;
  while (!body.empty()) {
    const auto name = take_text(body);
    const auto value = take_text(body);
    if (!name || !value || !entry.emplace(*name, *value).second) return std::nullopt;
  }
  return entry;
}

}  // namespace rudajit::cache
