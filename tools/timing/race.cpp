#include "tools/timing/race.hpp"

#include "tools/support/host_values.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::timing {

std::vector<Figure> race(const std::vector<Contender>& contenders, int rounds) {
  std::vector<std::vector<double>> seconds(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) seconds[i].push_back(contenders[i].seconds_per_call());
  }
  std::vector<Figure> figures;
  figures.reserve(contenders.size());
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    figures.push_back({.seconds = support::median(seconds[i]),
                       .spread = support::quartile_spread(seconds[i]),
                       .error = contenders[i].error});
  }
  return figures;
}

DeviceOperands::DeviceOperands(Device device, const Activations& x, Shape shape)
    : device_(device),
      dtype_(x.dtype()),
      shape_(shape),
      x_(support::to_device(device, x.bytes(dtype_))),
      out_(device.allocate(x.rows() * shape.n * size_of(dtype_))) {}

Contender DeviceOperands::contender(const Batch& batch, const Expected& expected, const Call& call) const {
  const std::vector<std::byte> poisoned_row(shape_.n * size_of(dtype_), poison);
  const auto address_of = [&](std::int64_t row) { return out_.get() + row * poisoned_row.size(); };
  for (const std::int64_t row : expected.rows_below(batch.rows)) device_.upload(address_of(row), poisoned_row);
  call(batch.calls - 1, {});
  device_.synchronize();

  const auto read_row = [&](std::int64_t row) {
    return support::from_device(device_, address_of(row), dtype_, shape_.n);
  };
  const auto run_batch = [call, calls = batch.calls](Stream stream) {
    for (int index = 0; index < calls; ++index) call(index, stream);
  };
  return {.error = expected.error(batch.rows, read_row),
          .seconds_per_call = [device = device_, run_batch, batch] { return device.time(run_batch) / batch.calls; }};
}

Contender DeviceOperands::contender(const Batch& batch, const Expected& expected, std::span<const Weight> copies,
                                    const MatmulOptions& options) const {
  return contender(batch, expected, [this, batch, copies, options](int index, Stream stream) {
    MatmulOptions on_stream = options;
    on_stream.stream = stream;
    matmul(x(batch.rows), copies[index % batch.copies], out(batch.rows), on_stream);
  });
}

std::vector<Weight> pack_copies(const support::BlockMatrix& w, const Batch& batch, Device device) {
  std::vector<Weight> copies;
  while (std::ssize(copies) < batch.copies) {
    copies.emplace_back(w.blocks, w.format, std::array{w.n, w.k}, w.big_endian, device);
  }
  return copies;
}

}  // namespace rudajit::timing
