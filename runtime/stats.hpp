// The counts behind stats().
#pragma once

namespace rudajit {

void count_compile();
void count_disk_hit();
void count_memory_hit();

}  // namespace rudajit
