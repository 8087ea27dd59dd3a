// The kernel templates: list them, see what they compile to, and compile them ahead of time.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rudajit/format.hpp"
#include "rudajit/gguf.hpp"
#include "rudajit/operations.hpp"

namespace RUDAJIT_API rudajit {

struct ParameterInfo {
  std::string name;
  std::string accepts;  ///< the values that fit, in words
  std::string default_value;
};

struct KernelInfo {
  std::string name;
  std::string summary;
  bool cuda = false;  ///< compiles for sm targets, and else for CPUs
  std::vector<ParameterInfo> parameters;
};

std::vector<KernelInfo> kernels();

enum class Stage : std::uint8_t { source, ptx, assembly, binary };

/// One variant at one stage of its compilation. Parameters left out take their defaults, and an empty target is
/// this machine's, or sm_90 for a CUDA kernel on a machine with no GPU.
std::string emit(std::string_view kernel, const std::map<std::string, std::string>& parameters, std::string_view target,
                 Stage stage);

/// What warming needs to know of a tensor.
struct WeightType {
  Format format;
  std::vector<std::int64_t> shape;
  bool big_endian = false;
};

/// One variant of a template. Parameters left out take their defaults.
struct KernelChoice {
  std::string name;
  std::map<std::string, std::string> parameters{};
};

/// What to warm the cache for.
struct WarmInputs {
  std::vector<GgufModel> models{};  ///< tensors of an unknown type are left out
  std::vector<WeightType> weights{};
  std::vector<std::string> manifests{};  ///< paths of TOML files, as docs/manifests.md describes them
  std::vector<KernelChoice> kernels{};
};

enum class WarmMode : std::uint8_t {
  build,    ///< compile what is missing
  check,    ///< compile nothing
  rebuild,  ///< also replace what another compiler version built
};

struct WarmOptions {
  std::vector<std::string> targets;   ///< empty: this machine's CPU and GPUs, and those that manifests name
  std::vector<DType> dtypes;          ///< empty: all
  std::vector<Precision> precisions;  ///< empty: both
  /// Also every plan that tuning tries at these row counts. Plans that were tuned are always included.
  std::vector<std::int64_t> tuning_rows;
  int jobs = 0;  ///< 0: every core
  WarmMode mode = WarmMode::build;
  std::function<void(int done, int total)> progress;
  /// Asked before each variant, from any thread. Once it is true, those that are left count as missing.
  std::function<bool()> interrupted;
};

struct WarmedVariant {
  enum class Outcome : std::uint8_t { compiled, found, missing, failed };
  std::string description;  ///< kernel, parameters and target
  Outcome outcome = Outcome::missing;
  double seconds = 0;    ///< to compile it, or to find, check and read it
  int registers = 0;     ///< per thread, in a cubin
  int spill_bytes = 0;   ///< local memory per thread, in a cubin
  std::string warnings;  ///< the compiler's
  std::string error;
};

struct WarmReport {
  std::vector<std::string> targets;
  int oldest_driver = 0;  ///< the oldest NVIDIA driver that loads the cubins, such as 580; 0 with no GPU target
  std::vector<WarmedVariant> variants;
  std::vector<std::string> left_out;  ///< "FILE:LINE: REASON" for each table of a manifest that fits no target
};

/// Puts in the cache every variant that the inputs can need, for any number of rows. Needs no GPU, goes on past a
/// failure, and evicts none of those variants. A mistake in a manifest is an Error, before anything is compiled.
WarmReport warm(const WarmInputs& inputs, const WarmOptions& options);
WarmReport warm(std::span<const WeightType> weights, const WarmOptions& options);

/// Counts of variants since the process started.
struct Stats {
  std::uint64_t compiled = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t memory_hits = 0;
};

Stats stats();

/// Takes the place of RUDAJIT_CACHE_DIR for all later misses.
void set_cache_dir(const std::string& path);

}  // namespace RUDAJIT_API rudajit
