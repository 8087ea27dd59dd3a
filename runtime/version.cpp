#include "rudajit/version.hpp"

std::string_view rudajit::version() { return RUDAJIT_VERSION; }
