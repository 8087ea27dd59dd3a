// rudajit-bench-delta_rule: the gated delta rule beside ggml's. Exit status: 0 with every answer of rudajit right,
// 1 if not, 2 for wrong usage.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "tools/bench/delta_rule/sides.hpp"
#include "tools/bench/limits.hpp"

namespace rudajit::bench {
namespace {

using Pair = std::array<std::int64_t, 2>;

struct Settings {
  Options machine{};
  std::vector<Pair> work{{1, 64}, {1, 512}, {1, 4096}, {1, 1}, {4, 1}, {32, 1}, {256, 1}};
  std::vector<Pair> heads{{16, 32}};
  std::vector<Pair> sizes{{128, 128}};
  std::string dtype{};
  std::optional<int> chunk{};
  int layers = 1;
};

/// An option that takes a list such as 1x64,4x1.
void add_pairs(CLI::App& app, const std::string& name, std::vector<Pair>& pairs, const std::string& help) {
  const auto parse = [name, &pairs](const std::vector<std::string>& texts) {
    pairs.clear();
    for (const std::string& text : texts) {
      std::istringstream words(text);
      Pair& pair = pairs.emplace_back();
      if (!(words >> pair[0]) || words.get() != 'x' || !(words >> pair[1]) || !words.eof() ||
          std::min(pair[0], pair[1]) < 1) {
        throw CLI::ValidationError(name, text + " is not two counts with an x between them");
      }
    }
  };
  app.add_option_function<std::vector<std::string>>(name, parse, help)->delimiter(',');
}

/// Prints a row for each way of keeping the states, and adds it to `rows`. Returns whether rudajit was right.
bool measure(const Settings& settings, const Device& device, const GgmlPeer* peer, const Contender& copier,
             const support::DeltaShape& shape, nlohmann::json& rows) {
  const Hardware hardware = settings.machine.rig.hardware;
  const DType dtype = activation_named(!settings.dtype.empty()     ? settings.dtype
                                       : hardware == Hardware::cpu ? "f32"
                                                                   : "bf16");
  const DeltaWork work(shape, dtype, settings.layers, hardware);
  const bool decodes = shape.tokens < 16;
  std::vector<Contender> sides{our_side(device, work, {false, settings.chunk})};
  if (decodes) sides.push_back(our_side(device, work, {true, settings.chunk}));
  const std::size_t ours = sides.size();
  const bool has_peer = peer != nullptr && shape.key_size == shape.value_size;
  if (has_peer) sides.push_back(ggml_side(*peer, work, hardware));
  if (decodes) sides.insert(sides.end(), {copier, hardware == Hardware::cpu ? state_copier(device, work) : copier});
  const std::vector<Figure> figures = timing::race(sides, settings.machine.rounds);

  const double copy_seconds = decodes ? std::min(figures.back().seconds, figures[figures.size() - 2].seconds) : NAN;

  bool right = true;
  for (std::size_t side = 0; side < ours; ++side) {
    const Figure& own = figures[side];
    const bool peer_counts = has_peer && figures[ours].error <= support::delta_error_bound(dtype);
    const double ggml_seconds = peer_counts ? figures[ours].seconds : NAN;
    const double of_copy = 8.0 * work.state_values() * copy_seconds / own.seconds;
    const double operations = 6.0 * work.state_values() * shape.tokens;
    right = right && own.error <= support::delta_error_bound(dtype);
    fmt::print(
        "{:>4} {:>6} {:>3}x{:<3} {:>3}x{:<3} {:<9} {:<8} {:>10.4f} {:>10.4f} {:>6.2f} {:>7.0f} {:>8.0f} {:>8.1e}\n",
        shape.batch, shape.tokens, shape.key_heads, shape.value_heads, shape.key_size, shape.value_size, name_of(dtype),
        side == 0 ? "new" : "in place", 1e3 * own.seconds, 1e3 * ggml_seconds, ggml_seconds / own.seconds,
        100 * of_copy, 1e-9 * operations / own.seconds, own.error);
    rows.push_back({{"sequences", shape.batch},
                    {"tokens", shape.tokens},
                    {"heads", {shape.key_heads, shape.value_heads}},
                    {"size", {shape.key_size, shape.value_size}},
                    {"dtype", name_of(dtype)},
                    {"in_place", side == 1},
                    {"seconds", own.seconds},
                    {"ggml_seconds", ggml_seconds},
                    {"of_copy_rate", of_copy},
                    {"error", own.error}});
  }
  std::fflush(stdout);
  return right;
}

int run(int argc, char** argv) {
  Settings settings;
  Options& machine = settings.machine;
  machine.threads = cpu_threads();
  CLI::App app("Times the gated delta rule beside ggml's, which takes f32 and K equal to V.");
  app.add_option("--device", machine.device, "cpu, cpu:TARGET, cuda[:N] or sim");
  add_pairs(app, "--work", settings.work, "SEQUENCESxTOKENS");
  add_pairs(app, "--heads", settings.heads, "HKxHV; by default 16x32");
  add_pairs(app, "--size", settings.sizes, "KxV; by default 128x128");
  app.add_option("--dtype", settings.dtype, "By default f32 on a CPU, and bf16 on a GPU");
  app.add_option("--chunk", settings.chunk, "By default the plan's");
  app.add_option("--layers", settings.layers, "Sets of states that calls take in turn")->check(CLI::Range(1, 1024));
  app.add_option("--threads", machine.threads, "CPU threads of both sides");
  app.add_option("--rounds", machine.rounds, "In which the sides take turns")->check(CLI::PositiveNumber);
  app.add_flag("!--no-peers", machine.peers, "Times rudajit alone");
  app.add_option("--json", machine.json_path, "A file for the figures");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  for (const Pair& heads : settings.heads) {
    if (heads[1] % heads[0] != 0) throw ArgumentError("--heads: HV must be a multiple of HK");
  }

  set_cpu_threads(machine.threads);
  const Device device = Device::open(machine.device);
  machine.rig = Rig::of(machine.device, machine.threads);
  std::optional<GgmlPeer> peer;
  if (machine.peers && machine.rig.hardware != Hardware::simulator) peer.emplace(machine);
  Contender copier{.seconds_per_call = [] { return NAN; }};
  if (machine.rig.hardware == Hardware::cpu) copier = memory_copier(device, machine);
  if (machine.rig.hardware == Hardware::gpu) {
    copier.seconds_per_call = [rate = measure_gpu_limits(device, machine).memory_rate] { return 1 / rate; };
  }

  fmt::print(
      "{}\nseqs tokens  heads   size   type      states           ms    ggml ms  ratio  % copy  GFLOP/s    error\n",
      device.model());
  nlohmann::json rows = nlohmann::json::array();
  bool right = true;
  for (const Pair& size : settings.sizes) {
    for (const Pair& heads : settings.heads) {
      for (const Pair& work : settings.work) {
        const support::DeltaShape shape{work[0], work[1], heads[0], heads[1], size[0], size[1]};
        right = measure(settings, device, peer ? &*peer : nullptr, copier, shape, rows) && right;
      }
    }
  }
  if (!machine.json_path.empty() &&
      !(std::ofstream(machine.json_path) << rows.dump(1) << std::endl)) {  // NOLINT(performance-avoid-endl)
    throw Error("cannot write " + machine.json_path);
  }
  return right ? 0 : 1;
}

}  // namespace
}  // namespace rudajit::bench

int main(int argc, char** argv) try { return rudajit::bench::run(argc, argv); } catch (const std::exception& error) {
  std::fprintf(stderr, "rudajit-bench-delta_rule: %s\n", error.what());
  return dynamic_cast<const rudajit::ArgumentError*>(&error) != nullptr ? 2 : 1;
}
