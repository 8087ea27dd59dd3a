// Marks what the shared library exports.
#pragma once

#define RUDAJIT_API __attribute__((visibility("default")))
