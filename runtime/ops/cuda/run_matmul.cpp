#include "runtime/ops/cuda/run_matmul.hpp"

#include "runtime/ops/cuda/selected_plan.hpp"

namespace rudajit::cuda {
namespace {

struct Work {
  Backend& backend;
  const MatmulProblem& problem;
  const MatmulChoices& choices;
  const MatmulOperands& operands;
  Stream stream;
  SortPlan* sort = nullptr;  ///< null for a plain matmul

  [[nodiscard]] std::size_t table_bytes() const { return sort == nullptr ? 0 : sort->scratch_bytes; }

  /// Launches the sort, if there is one to do.
  [[nodiscard]] Selection select(u8* tables) const {
    if (sort == nullptr) return {};
    sort->place_tables(tables);
    launch(sort->launch, &sort->arguments);
    return sort->arguments.selection;
  }

  /// An empty launch is still made, which loads its kernel: a later call that needs it may come during a capture.
  void launch(const Launch& launch, const void* arguments) const { backend.launch(launch, arguments, stream); }
};

void run_stream(const Work& work) {
  const DType operand = operand_type(work.problem);
  const Stack x{work.operands.x, work.sort == nullptr ? 0 : work.sort->arguments.selection.x_stride};
  const bool x_is_plain = work.problem.extent.width % step_columns == 0 &&
                          has_vectors(x, static_cast<Element>(operand), 16 / size_of(operand));
  StreamPlan plan = plan_stream(work.problem, work.choices, work.backend.capacity(), x_is_plain);
  const Scratch scratch(work.backend, work.table_bytes() + plan.converted_bytes, work.stream);
  Selection& selection = plan.arguments.selection = work.select(scratch.data());
  plan.converted.data = scratch.data() + work.table_bytes();
  const ConvertArguments conversion{work.operands, plan.converted, selection};
  work.launch(plan.convert, &conversion);
  plan.arguments.operands = work.operands;
  if (plan.converted_bytes != 0) {
    plan.arguments.operands.x = plan.converted;
    selection.inputs = selection.slots;
    selection.x_stride = selection.slots * plan.converted.row_stride;
  }
  work.launch(plan.multiply, &plan.arguments);
}

void run_tiles(const Work& work) {
  TilesPlan plan = plan_tiles(work.problem, work.choices, work.backend.capacity());
  const Scratch scratch(work.backend, work.table_bytes() + plan.arranged_bytes + plan.partial_bytes, work.stream);
  plan.arguments.selection = work.select(scratch.data());
  plan.arguments.operands = work.operands;
  plan.arguments.arranged = scratch.data() + work.table_bytes();
  plan.arguments.partials = reinterpret_cast<float*>(plan.arguments.arranged + plan.arranged_bytes);
  for (const Launch* launch : {&plan.arrange, &plan.multiply, &plan.reduce}) work.launch(*launch, &plan.arguments);
}

void run(const Work& work) { (work.choices.tiles == 0 ? run_stream : run_tiles)(work); }

const Epilogue& or_none(const Epilogue* epilogue) {
  static constexpr Epilogue none;
  return epilogue == nullptr ? none : *epilogue;
}

}  // namespace

PackedMatrix matrix_in(const PackedWeight& weight, i64 index) {
  return {weight.matrix(index), static_cast<int>(weight.extent.rows), static_cast<int>(weight.extent.width)};
}

void run_matmul(const MatmulCall& call) {
  Backend& backend = call.weight.device.backend();
  const Epilogue& epilogue = or_none(call.epilogue);
  const MatmulProblem problem{call.weight.extent, call.rows,        static_cast<DType>(call.x.element),
                              call.precision,     backend.target(), epilogue.kind};
  const MatmulChoices choices =
      call.choices != nullptr ? MatmulChoices::from(*call.choices) : default_choices(problem, backend.capacity());
  const MatmulOperands operands{matrix_in(call.weight, 0),   call.x,           {call.out, 0}, call.bias,
                                static_cast<int>(call.rows), epilogue.operands};
  run({backend, problem, choices, operands, call.stream});
}

void run_selected(const SelectedCall& call) {
  Backend& backend = call.weight.device.backend();
  const Epilogue& epilogue = or_none(call.epilogue);
  const int picks = call.tokens * call.slots;
  const MatmulProblem problem{
      call.weight.extent, picks,        static_cast<DType>(call.x.first.element), call.precision,
      backend.target(),   epilogue.kind};
  const MatmulChoices choices = selected_choices(problem, call.slots, backend.capacity());
  SortPlan sort = plan_sort(problem, choices, backend.capacity());
  sort.arguments.selection = {.indices = call.indices,
                              .status = call.status,
                              .x_stride = call.x.stride,
                              .expert_bytes = static_cast<i64>(call.weight.matrix_bytes),
                              .experts = static_cast<int>(call.weight.extent.count),
                              .slots = call.slots,
                              .inputs = call.inputs};
  const MatmulOperands operands{matrix_in(call.weight, 0), call.x.first, call.out, {}, picks, epilogue.operands};
  run({backend, problem, choices, operands, call.stream, &sort});
}

}  // namespace rudajit::cuda
