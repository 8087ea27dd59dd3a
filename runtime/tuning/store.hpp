// Tuned plans on disk. They are one entry of the cache for each target, which gives them its checksum, atomic writes
// and locks, and lets `warm` find those of every device model with no GPU. docs/tuning.md states the fields.
#pragma once

#include <string>
#include <vector>

#include "cache/key.hpp"
#include "runtime/tuning/plans.hpp"

namespace rudajit::tuning {

struct Record {
  Case tuned_for;
  std::string device_model;
  std::string plan;  ///< a NamedPlan's description
};

cache::Key store_key(const Target& target);

/// One for each case and device model: from the writable cache if it has one, and else from the first that does.
std::vector<Record> read_records(const Target& target);

/// Leaves every other field as it is, those that this version cannot read too. Throws Error if it cannot write.
void write_record(const Target& target, const Record& record);

}  // namespace rudajit::tuning
