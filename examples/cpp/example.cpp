// Multiplies a row of ones by one matrix of a model, on the GPU if there is one. Usage: example MODEL.gguf TENSOR
#include <iostream>
#include <rudajit/rudajit.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) throw rudajit::ArgumentError("usage: example MODEL.gguf TENSOR");
  const rudajit::Device device = rudajit::Device::best();
  const rudajit::Weight w = rudajit::open_gguf(argv[1], device).weight(argv[2]);
  const std::int64_t n = w.shape().front();
  const std::int64_t k = w.shape().back();

  // On the CPU, views of the vectors themselves would do.
  const std::vector<float> ones(k, 1);
  std::vector<float> sums(n);
  const rudajit::Buffer x = device.allocate(k * sizeof(float));
  const rudajit::Buffer out = device.allocate(n * sizeof(float));
  device.upload(x.get(), std::as_bytes(std::span(ones)));
  rudajit::matmul({x.get(), rudajit::DType::float32, {k}}, w, {out.get(), rudajit::DType::float32, {n}});
  device.download(std::as_writable_bytes(std::span(sums)), out.get());

  std::cout << "the first row sums to " << sums.at(0) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
