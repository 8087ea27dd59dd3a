// What a kernel is compiled for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rudajit {

/// Levels of CPU. Within one architecture, each has all that the one before it has.
enum class CpuLevel : std::uint8_t {
  x86_64,          ///< "x86-64": the portable path
  x86_64_v3,       ///< "x86-64-v3": AVX2, FMA, F16C
  x86_64_v4,       ///< "x86-64-v4": AVX-512 F, BW, DQ, VL
  x86_64_v4_vnni,  ///< "x86-64-v4-vnni": also VNNI, VBMI, VBMI2 and GFNI (Ice Lake)
  x86_64_v4_bf16,  ///< "x86-64-v4-bf16": also the bf16 dot product (Zen 4)
  armv8_a,         ///< "armv8-a"
  armv8_2_a,       ///< "armv8.2-a": with dot products and f16
};

struct Target {
  int sm = 0;                       ///< 90 for sm_90; 0 for a CPU
  bool arch_specific = false;       ///< the "a" of sm_90a
  bool simulated = false;           ///< CUDA source for `sm`, compiled for `cpu`
  CpuLevel cpu = CpuLevel::x86_64;  ///< stays at its default in a real GPU's target

  /// Resolves "native", and takes "sim:sm_XX" for the simulator's. Throws ArgumentError, listing the names.
  static Target named(std::string_view name);
  /// The best level that this CPU runs.
  static Target native_cpu();

  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_cuda() const { return sm != 0; }
  bool operator==(const Target&) const = default;
};

/// Whether this machine's CPU runs code of that level.
bool cpu_runs(CpuLevel level);

/// Dynamic shared memory that one block can opt into.
int max_shared_bytes(const Target& target);

}  // namespace rudajit
