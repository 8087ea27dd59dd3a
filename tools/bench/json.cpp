#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "tools/bench/report.hpp"

namespace rudajit::bench {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const std::optional<Figure>& figure) {
  return figure ? Json{{"seconds", figure->seconds}, {"error", figure->error}} : Json();
}

Json json_of(const Cell& cell, const Limits& limits) {
  return {{"operation", name_of(cell.operation)},
          {"format", cell.format.name()},
          {"n", cell.shape.n},
          {"k", cell.shape.k},
          {"rows", cell.rows},
          {"precision", name_of(cell.precision)},
          {"dtype", name_of(cell.dtype)},
          {"memory_rate", cell.memory_rate},
          {"peak_rate", cell.peak_rate},
          {"bytes", cell.bytes},
          {"operations", cell.operations},
          {"rudajit", json_of(cell.ours)},
          {"contest", cell.contest ? json_of(*cell.contest) : Json()},
          {"epilogue_seconds", or_null(cell.epilogue_seconds)},
          {"right", cell.is_right()},
          {"ggml", json_of(cell.ggml)},
          {"cublas", json_of(cell.cublas)},
          {"speedup", or_null(cell.speedup())},
          {"limit_seconds", or_null(cell.gpu_limit_seconds(limits))},
          {"target_met", or_null(cell.meets_gpu_target(limits))}};
}

}  // namespace

void write_json(const Options& options, const Results& results) {
  Json cells = Json::array();
  for (const Cell& cell : results.cells) cells.push_back(json_of(cell, results.limits));
  const Json limits = {{"memory_rate", results.limits.memory_rate},
                       {"f32_rate", results.limits.f32_rate},
                       {"int8_rate", results.limits.int8_rate},
                       {"launch_seconds", results.limits.launch_seconds}};
  // The file is rewritten as the run goes on, and a run that is stopped must not leave half of one.
  const std::string unfinished = options.json_path + ".unfinished";
  std::ofstream file(unfinished);
  file << Json{{"device", results.device}, {"threads", options.threads},   {"limits", limits},
               {"cells", cells},           {"failures", results.failures}, {"peer_failures", results.peer_failures}}
       << '\n';
  if (!file.flush()) throw Error("cannot write " + unfinished);
  std::filesystem::rename(unfinished, options.json_path);
}

}  // namespace rudajit::bench
