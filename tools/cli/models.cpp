#include "tools/cli/models.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <numeric>
#include <system_error>

#include "tools/support/gguf_writer.hpp"
#include "tools/support/sample_model.hpp"

namespace rudajit::cli {

Device open_device(const std::string& name) { return name.empty() ? Device::best() : Device::open(name); }

GgufModel open_model(const std::string& path, Device device) {
  if (!path.empty()) return open_gguf(path, device);
  // A file in memory: nothing to install beside the program, and nothing left behind.
  const int descriptor = memfd_create("rudajit-sample", MFD_CLOEXEC);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "cannot make the sample model");
  const std::string sample_path = fmt::format("/proc/self/fd/{}", descriptor);
  support::write_file(sample_path, support::sample_model());
  GgufModel model = open_gguf(sample_path, device);
  close(descriptor);
  return model;
}

bool holds_values(const GgufTensor& tensor) { return !tensor.shape.empty() && std::ranges::min(tensor.shape) > 0; }

std::vector<std::int64_t> matrix_shape(const GgufTensor& tensor) {
  return {std::reduce(tensor.shape.begin(), tensor.shape.end() - 1, std::int64_t{1}, std::multiplies()),
          tensor.shape.back()};
}

void report_unknown_type(const GgufTensor& tensor) {
  fmt::print(stderr, "rudajit: left out tensor {:?}, of the unknown type id {}\n", tensor.name, tensor.gguf_id);
}

}  // namespace rudajit::cli
