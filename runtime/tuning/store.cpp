#include "runtime/tuning/store.hpp"

#include <fmt/format.h>

#include <array>
#include <sstream>

#include "rudajit/error.hpp"
#include "runtime/cache_settings.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/log.hpp"

namespace rudajit::tuning {
namespace {

/// Fields of another layout take another number.
constexpr std::string_view store_version = "rudajit tuned plans 1";

std::string field_name(const Record& record) {
  const Case& tuned = record.tuned_for;
  return fmt::format("{} {} {} {} {} {} {}", Format::all()[tuned.format_index].name(), tuned.weight_rows, tuned.width,
                     name_of(tuned.dtype), name_of(tuned.precision), tuned.rows, record.device_model);
}

std::optional<Record> record_in(const std::string& field, const std::string& plan) try {
  std::istringstream words(field);
  std::string format;
  std::string dtype;
  std::string precision;
  std::array<std::int64_t, 2> shape{};
  i64 rows = 0;
  if (!(words >> format >> shape[0] >> shape[1] >> dtype >> precision >> rows)) return std::nullopt;
  std::string device_model;
  std::getline(words.ignore(), device_model, '\0');
  check_rows(rows);
  const WeightExtent extent = WeightExtent::of(Format::named(format), shape);
  return Record{Case::of(extent, rows, activation_named(dtype), precision_named(precision)), device_model, plan};
} catch (const ArgumentError&) {
  return std::nullopt;  // a later version's format or type
}

}  // namespace

cache::Key store_key(const Target& target) {
  const std::string name = target.name();
  return cache::Key(std::array<std::string_view, 3>{cache::format_line, store_version, name}, cache::FileKind::kept);
}

std::vector<Record> read_records(const Target& target) {
  const ForkGuard guard;
  cache::Entry fields;
  // Accepting none makes the cache show the entry of each folder in turn.
  current_disk_cache()->find(store_key(target), [&](const cache::Entry& entry) {
    fields.insert(entry.begin(), entry.end());
    return false;
  });
  std::vector<Record> records;
  for (const auto& [field, plan] : fields) {
    if (std::optional<Record> record = record_in(field, plan)) records.push_back(std::move(*record));
  }
  return records;
}

void write_record(const Target& target, const Record& record) {
  const ForkGuard guard;
  cache::DiskCache writable({.writable = current_disk_cache()->folders().writable}, log_warning);
  const cache::Key key = store_key(target);
  const std::string field = field_name(record);
  const auto holds_record = [&](const cache::Entry& entry) {
    return entry.contains(field) && entry.at(field) == record.plan;
  };
  // The cache builds under the entry's lock, so what another process has added meanwhile is read here and kept.
  const auto add_record = [&] {
    cache::Entry entry = writable.find(key).value_or(cache::Entry{{"target", target.name()}});
    entry[field] = record.plan;
    return entry;
  };
  if (writable.find_or_build(key, add_record, holds_record).origin == cache::DiskCache::Origin::not_stored) {
    throw Error(fmt::format("cannot keep a tuned plan in the cache folder {:?}", writable.folders().writable));
  }
}

}  // namespace rudajit::tuning
