#include "tools/bench/options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <random>
#include <sstream>

#include "rudajit/error.hpp"

namespace rudajit::bench {
namespace {

using Names = std::vector<std::string>;

struct Lists {
  Names formats;
  Names shapes;
  std::vector<std::int64_t> rows;
  Names precisions;
  Names dtypes;
};

Lists matmul_lists(Hardware hardware) {
  if (hardware == Hardware::gpu) {
    return {.formats = {"quantized"},
            .shapes = {"4096x14336", "14336x4096", "8192x28672", "28672x8192"},
            .rows = {1, 4, 8, 16, 64, 512, 4096},
            .precisions = {"fast", "exact"},
            .dtypes = {"bf16"}};
  }
  if (hardware == Hardware::simulator) {
    return {.formats = {"q4_k"}, .shapes = {"256x512"}, .rows = {1, 16}, .precisions = {"fast"}, .dtypes = {"bf16"}};
  }
  return {.formats = {"q4_0", "q4_k", "q5_k", "q6_k", "q8_0", "q3_k", "mxfp4", "iq2_xs", "iq3_s", "iq1_s"},
          .shapes = {"4096x4096"},
          .rows = {1, 8, 256},
          .precisions = {"fast", "exact"},
          .dtypes = {"f32"}};
}

Lists default_lists(Operation operation, Hardware hardware) {
  Lists lists = matmul_lists(hardware);
  if (operation == Operation::matmul || hardware == Hardware::simulator) return lists;
  lists.formats = {"q4_0", "q4_k", "q6_k", "q8_0", "iq3_s", "bf16"};
  lists.precisions = {"fast"};
  if (selects(operation)) {
    lists.shapes = {"768x2048"};
    lists.rows = {1, 32, 512};
  } else if (operation == Operation::gather) {
    lists.shapes = {"150000x2048"};
    lists.rows = {1, 512};
  } else if (operation == Operation::dequantize) {
    lists.shapes = {"14336x4096"};
  } else {
    lists.formats = {"f32"};
    lists.shapes = {"1x4096"};
    lists.rows = {1, 512, 16384};
  }
  return lists;
}

template <class List>
List given_or(const List& given, const List& fallback) {
  return given.empty() ? fallback : given;
}

std::vector<Format> formats_named(const Names& names) {
  std::vector<Format> formats;
  for (const std::string& name : names) {
    if (name == "all" || name == "quantized") {
      std::ranges::copy_if(Format::all(), std::back_inserter(formats),
                           [&](Format format) { return name == "all" || format.block_values() > 1; });
    } else {
      formats.push_back(Format::named(name));
    }
  }
  return formats;
}

Shape shape_named(const std::string& name, std::mt19937_64& random) {
  if (name == "random") {
    // Widths are whole blocks in every format, and ggml repacks rows in eights.
    const std::int64_t n = 8 * std::uniform_int_distribution<std::int64_t>(64, 1536)(random);
    return {.n = n, .k = 256 * std::uniform_int_distribution<std::int64_t>(2, 48)(random)};
  }
  Shape shape;
  char times = 0;
  std::istringstream text(name);
  if (!(text >> shape.n >> times >> shape.k) || !text.eof() || times != 'x' || shape.n < 1 || shape.k < 1) {
    throw ArgumentError("--shape is '" + name + "'; it takes NxK, such as 4096x14336, or 'random'");
  }
  return shape;
}

void resolve_lists(const Lists& given, Options& options) {
  const Lists defaults = default_lists(options.operation, options.rig.hardware);
  std::mt19937_64 random(options.seed);
  options.formats = formats_named(given_or(given.formats, defaults.formats));
  for (const auto& name : given_or(given.shapes, defaults.shapes)) options.shapes.push_back(shape_named(name, random));
  options.rows = given_or(given.rows, defaults.rows);
  std::ranges::sort(options.rows);
  for (const auto& name : given_or(given.precisions, defaults.precisions)) {
    options.precisions.push_back(precision_named(name));
  }
  for (const auto& name : given_or(given.dtypes, defaults.dtypes)) options.dtypes.push_back(activation_named(name));
  if (!multiplies_matrices(options.operation)) options.precisions = {Precision::exact};
  if (options.operation == Operation::dequantize) options.rows = {1};
}

}  // namespace

std::variant<std::vector<Options>, int> parse_options(int argc, char** argv) {
  Options options;
  options.threads = cpu_threads();
  Lists lists;
  Names operations{"matmul"};
  std::int64_t footprint_mib = 0;

  CLI::App app("Times rudajit's GGUF operations beside its peers and the hardware's limits. Lists take commas.");
  app.add_option("--device", options.device, "cpu, cpu:TARGET, cuda, cuda:N or sim")->capture_default_str();
  app.add_option("--op", operations, "Operations; `selected` is matmul_selected")
      ->delimiter(',')
      ->check(CLI::IsMember(Names(operation_names.begin(), operation_names.end())))
      ->capture_default_str();
  app.add_option("--format", lists.formats, "Format names, 'quantized' or 'all'")->delimiter(',');
  app.add_option("--shape", lists.shapes, "Weight shapes, as NxK or 'random'")->delimiter(',');
  app.add_option("--rows", lists.rows, "Counts of activation rows, tokens or indices")
      ->delimiter(',')
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--precision", lists.precisions, "fast, exact")->delimiter(',');
  app.add_option("--dtype", lists.dtypes, "Activation types: f32, f16, bf16")->delimiter(',');
  app.add_option("--experts", options.experts, "Of matmul_selected")->check(CLI::Range(1, 4096))->capture_default_str();
  app.add_option("--picked", options.picked, "By each token")->check(CLI::Range(1, 4096))->capture_default_str();
  app.add_option("--threads", options.threads, "CPU threads, for every side")->check(CLI::Range(1, 1024));
  app.add_option("--rounds", options.rounds, "Timings of each side, taken in turn; the median counts")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--footprint", footprint_mib, "MiB of weight copies to rotate through (default 256, or 16 a thread)")
      ->check(CLI::Range(1, 1 << 20));
  app.add_flag("!--no-peers", options.peers, "Leave out ggml and cuBLAS");
  app.add_flag("--quantize", options.quantize, "Quantize Gaussian weights with ggml, in place of random blocks");
  app.add_flag("--plans", options.plans, "Try every plan as `rudajit tune` does, and time the winner; keeps none");
  app.add_option("--epilogue", options.epilogue, "Also time matmul with this expression of y and one operand, a[0]");
  app.add_option("--seed", options.seed, "For the data and the random shapes")->capture_default_str();
  app.add_option("--json", options.json_path, "Also write every figure to this file");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  options.rig = Rig::of(options.device, options.threads);
  if (footprint_mib != 0) options.rig.footprint_bytes = footprint_mib << 20;
  if (options.picked > options.experts) throw ArgumentError("--picked is more than --experts");
  if (options.rig.hardware == Hardware::simulator) {
    options.peers = false;
    options.rounds = 1;
  }
  std::vector<Options> runs;
  for (const std::string& name : operations) {
    options.operation = static_cast<Operation>(std::ranges::find(operation_names, name) - operation_names.begin());
    resolve_lists(lists, runs.emplace_back(options));
  }
  return runs;
}

}  // namespace rudajit::bench
