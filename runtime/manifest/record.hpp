// RUDAJIT_RECORD: a manifest of the variants that a workload uses.
#pragma once

#include "codegen/variant.hpp"

namespace rudajit {

/// Adds a built-in variant to the manifest, unless that has it. Safe among processes. Trouble costs one warning.
void record_use(const Variant& variant);

}  // namespace rudajit
