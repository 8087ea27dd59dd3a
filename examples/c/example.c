// Multiplies a row of ones by one matrix of a model, on the CPU. Usage: example MODEL.gguf TENSOR
//
//   cc example.c $(pkg-config --cflags --libs rudajit) -o example
#include <rudajit/rudajit.h>
#include <stdio.h>
#include <stdlib.h>

static void check(rudajit_status status) {
  if (status == RUDAJIT_OK) return;
  fprintf(stderr, "%s\n", rudajit_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  rudajit_model* model = NULL;
  rudajit_weight* w = NULL;
  rudajit_weight_info info;
  check(rudajit_open_gguf(argv[1], NULL, &model));
  check(rudajit_model_weight(model, argv[2], &w));
  check(rudajit_weight_describe(w, &info));
  const int64_t n = info.shape[0];
  const int64_t k = info.shape[info.ndim - 1];

  float* ones = malloc(k * sizeof(float));
  float* sums = malloc(n * sizeof(float));
  if (ones == NULL || sums == NULL) abort();
  for (int64_t i = 0; i < k; ++i) ones[i] = 1;
  const rudajit_dtype float32 = {RUDAJIT_FLOAT, 32, 1};
  const rudajit_tensor x = {.data = ones, .device = {RUDAJIT_CPU, 0}, .ndim = 1, .dtype = float32, .shape = &k};
  const rudajit_tensor out = {.data = sums, .device = {RUDAJIT_CPU, 0}, .ndim = 1, .dtype = float32, .shape = &n};
  check(rudajit_matmul(&x, w, &out, NULL));

  printf("the first row sums to %g\n", sums[0]);
  free(ones);
  free(sums);
  rudajit_weight_free(w);
  rudajit_model_free(model);
  return 0;
}
