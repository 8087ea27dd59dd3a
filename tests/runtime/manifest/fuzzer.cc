// A libFuzzer target for the manifest reader, down to each operation's variants. scripts/fuzz.sh builds it; it is no
// part of the test program.
#include <array>
#include <cstddef>
#include <cstdint>

#include "rudajit/error.hpp"
#include "runtime/manifest/manifest.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::array targets{rudajit::Target::named("x86-64-v3"), rudajit::Target::named("sm_90")};
  rudajit::VariantSet variants;
  try {
    rudajit::add_manifest("input", {reinterpret_cast<const char*>(data), size},
                          {.targets = targets, .targets_are_named = size % 2 == 0}, variants);
  } catch (const rudajit::Error&) {
    return 0;
  }
  // Each value must be one that its parameter has a name for.
  for (const rudajit::Variant& variant : variants.list()) static_cast<void>(variant.describe());
  return 0;
}
