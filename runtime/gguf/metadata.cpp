#include "runtime/gguf/metadata.hpp"

#include <fmt/format.h>

#include <utility>

namespace rudajit::gguf {
namespace {

/// In the order of their numbers in a file.
enum class ValueType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

class ValueReader {
 public:
  explicit ValueReader(Cursor& cursor) : cursor_(cursor) {}

  ValueType read_type() {
    const auto number = cursor_.read<std::uint32_t>();
    if (number > static_cast<std::uint32_t>(ValueType::f64)) {
      throw Error(fmt::format("a metadata value has the unknown type {}", number));
    }
    return static_cast<ValueType>(number);
  }

  MetadataValue read_value(ValueType type, std::uint64_t depth) {
    switch (type) {
      case ValueType::u8:
        return {std::uint64_t{cursor_.read<std::uint8_t>()}};
      case ValueType::i8:
        return {std::int64_t{cursor_.read<std::int8_t>()}};
      case ValueType::u16:
        return {std::uint64_t{cursor_.read<std::uint16_t>()}};
      case ValueType::i16:
        return {std::int64_t{cursor_.read<std::int16_t>()}};
      case ValueType::u32:
        return {std::uint64_t{cursor_.read<std::uint32_t>()}};
      case ValueType::i32:
        return {std::int64_t{cursor_.read<std::int32_t>()}};
      case ValueType::u64:
        return {cursor_.read<std::uint64_t>()};
      case ValueType::i64:
        return {cursor_.read<std::int64_t>()};
      case ValueType::f32:
        return {double{cursor_.read<float>()}};
      case ValueType::f64:
        return {cursor_.read<double>()};
      case ValueType::boolean:
        return {cursor_.read<std::uint8_t>() != 0};
      case ValueType::string:
        return {cursor_.read_string()};
      case ValueType::array:
        break;
    }
    return {read_array(depth)};
  }

  /// Throws what reading it would.
  void skip_array(std::uint64_t depth) {
    const auto [type, count] = enter_array(depth);
    if (type == ValueType::array) {
      for (std::uint64_t i = 0; i < count; ++i) skip_array(depth + 1);
    } else if (type == ValueType::string) {
      cursor_.skip_strings(count);
    } else if (count != 0) {
      const std::size_t start = cursor_.position();
      read_value(type, depth);
      cursor_.take((count - 1) * (cursor_.position() - start));
    }
  }

 private:
  std::pair<ValueType, std::uint64_t> enter_array(std::uint64_t depth) {
    at_most(max_array_depth, depth + 1, "levels of arrays");
    const ValueType type = read_type();
    const std::uint64_t count = at_most(max_array_elements, cursor_.read<std::uint64_t>(), "array elements");
    elements_ = at_most(max_array_elements, elements_ + count, "array elements");
    cursor_.require(count);
    return {type, count};
  }

  MetadataValue::Array read_array(std::uint64_t depth) {
    const auto [type, count] = enter_array(depth);
    MetadataValue::Array array;
    array.reserve(count);
    while (array.size() < count) array.push_back(read_value(type, depth + 1));
    return array;
  }

  Cursor& cursor_;
  std::uint64_t elements_ = 0;
};

}  // namespace

StoredMetadata::StoredMetadata(Cursor& cursor, std::uint64_t keys) {
  ValueReader reader(cursor);
  while (values_.size() < keys) {
    const auto [entry, is_new] = values_.try_emplace(cursor.read_name(), MetadataValue{MetadataValue::Array{}});
    if (!is_new) throw Error(fmt::format("the metadata key {:?} appears twice", entry->first));
    if (const ValueType type = reader.read_type(); type == ValueType::array) {
      unread_.emplace(entry->first, cursor);
      reader.skip_array(0);
    } else {
      entry->second = reader.read_value(type, 0);
    }
  }
}

std::vector<std::string> StoredMetadata::keys() const {
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& entry : values_) keys.push_back(entry.first);
  return keys;
}

const MetadataValue* StoredMetadata::find(std::string_view key) {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  if (const auto unread = unread_.find(key); unread != unread_.end()) {
    Cursor cursor = unread->second;
    found->second = ValueReader(cursor).read_value(ValueType::array, 0);
    unread_.erase(unread);
  }
  return &found->second;
}

const Metadata& StoredMetadata::all() {
  while (!unread_.empty()) find(unread_.begin()->first);
  return values_;
}

std::optional<std::uint64_t> StoredMetadata::find_count(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  if (const auto* count = std::get_if<std::uint64_t>(&found->second.value)) return *count;
  const auto* number = std::get_if<std::int64_t>(&found->second.value);
  if (number == nullptr || *number < 0) throw Error(fmt::format("{} is not an integer of 0 or more", key));
  return *number;
}

}  // namespace rudajit::gguf
