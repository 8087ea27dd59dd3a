// GGUF files for tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/system.hpp"
#include "tools/support/gguf_writer.hpp"

namespace rudajit::test {

/// A temporary folder to save models in.
class ModelFolder : public TemporaryFolder {
 public:
  /// Each returns the file's path.
  [[nodiscard]] std::string save(std::span<const std::byte> bytes, const std::string& name = "model.gguf") const;
  [[nodiscard]] std::string save(const support::GgufWriter& writer, const std::string& name = "model.gguf") const;
};

/// Adds a tensor of random blocks, seeded by its name, and returns them.
std::vector<std::byte> add_random_tensor(support::GgufWriter& writer, std::string_view name, std::string_view format,
                                         const std::vector<std::int64_t>& shape, bool big_endian = false);

}  // namespace rudajit::test
