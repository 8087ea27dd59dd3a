#include "runtime/ops/host/templates.hpp"

#include <array>

#include "host/arguments.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::host {

const Templates& templates() {
  static const Parameter format = format_parameter();
  static constexpr std::array<std::string_view, 3> form_names{"float32", "bfloat16", "rounded"};
  static const Parameter form{.name = "form",
                              .kind = Parameter::Kind::type,
                              .default_value = static_cast<int>(Form::rounded),
                              .choices = form_names,
                              .scope = "rudajit::host::forms"};
  static const Parameter operands = integer_parameter("operands", 0, 0, EpilogueOperands::most);
  static const std::array pack{format, boolean_parameter("big_endian")};
  static const std::array dequantize{format};
  static const std::array elementwise{dtype_parameter("dtype"), boolean_parameter("multiplies")};
  static const std::array prepare{form, integer_parameter("group", 32, 0, chunk_values, 16),
                                  integer_parameter("run", 0, 0, unit_values, 8),
                                  integer_parameter("step", 32, 32, chunk_values, 32)};
  static const std::array direct{format, form, integer_parameter("rows", 1, 1, 16), epilogue_parameter(), operands};
  static const std::array panel{
      format,  form, integer_parameter("strips", 3, 1, 6), integer_parameter("rows", 4, 1, 16), epilogue_parameter(),
      operands};
  static const Templates all{
      .pack = {.name = "pack",
               .header = "host/pack.hpp",
               .symbol = "rudajit::host::Pack",
               .parameters = pack,
               .summary = "file blocks to strips of interleaved rows"},
      .unpack = {.name = "unpack",
                 .header = "host/unpack.hpp",
                 .symbol = "rudajit::host::Unpack",
                 .parameters = pack,
                 .summary = "strips back to file blocks"},
      .dequantize = {.name = "dequantize",
                     .header = "host/dequantize.hpp",
                     .symbol = "rudajit::host::Dequantize",
                     .parameters = dequantize,
                     .summary = "packed weights to f32, f16 or bf16"},
      .gather = {.name = "gather",
                 .header = "host/gather.hpp",
                 .symbol = "rudajit::host::Gather",
                 .parameters = dequantize,
                 .summary = "chosen rows of packed weights to f32, f16 or bf16"},
      .elementwise = {.name = "elementwise",
                      .header = "host/elementwise.hpp",
                      .symbol = "rudajit::host::Elementwise",
                      .parameters = elementwise,
                      .summary = "rows of activations plus, or times, one row of weights"},
      .prepare = {.name = "prepare",
                  .header = "host/prepare.hpp",
                  .symbol = "rudajit::host::Prepare",
                  .parameters = prepare,
                  .summary = "activations of any type and strides to f32 or bf16, or rounded to integers"},
      .matmul_direct = {.name = "matmul_direct",
                        .header = "host/matmul_direct.hpp",
                        .symbol = "rudajit::host::MatmulDirect",
                        .parameters = direct,
                        .summary = "matmul for few rows: weights are decoded as they stream past"},
      .matmul_panel = {.name = "matmul_panel",
                       .header = "host/matmul_panel.hpp",
                       .symbol = "rudajit::host::MatmulPanel",
                       .parameters = panel,
                       .summary = "matmul for many rows: weights are decoded once into the cache"},
  };
  return all;
}

}  // namespace rudajit::host
