#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>

#include "support/system.hpp"

int main(int argc, char** argv) {
  // The user's own cache stays as it is. This one is kept between runs, which its keys make safe.
  setenv("RUDAJIT_CACHE_DIR", (rudajit::test::build_folder() + "/test-cache").c_str(), 0);
  return doctest::Context(argc, argv).run();
}
